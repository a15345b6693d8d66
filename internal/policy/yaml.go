package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// maxSize bounds a policy, both as written and with its aliases expanded.
const maxSize = 1 << 20

// toJSON converts the one document in a YAML or JSON file, however it was saved.
func toJSON(data []byte) ([]byte, error) {
	if len(data) > maxSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	document, err := onlyDocument(data)
	if err != nil {
		return nil, err
	}
	if budget := maxSize; !fits(document, &budget, 0) {
		return nil, errors.New("its YAML aliases expand to more than 1 MiB")
	}
	normalizeSpelling(document)
	if err := uniqueKeys(document); err != nil {
		return nil, err
	}
	spellNulls(document)
	if data, err = yamlv3.Marshal(document); err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(data)
}

func onlyDocument(data []byte) (*yamlv3.Node, error) {
	var only *yamlv3.Node
	for decoder := yamlv3.NewDecoder(bytes.NewReader(data)); ; {
		var document yamlv3.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && only == nil:
			return nil, errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return only, nil
		case err != nil:
			return nil, err
		case len(document.Content) == 0 || document.Content[0].Tag == "!!null":
			// A leading or trailing separator.
		case only != nil:
			return nil, fmt.Errorf("a second YAML document starts at line %d, and a policy is one document", document.Content[0].Line)
		default:
			only = document.Content[0]
		}
	}
}

// fits walks a document as if its aliases were expanded, until the budget is spent.
func fits(node *yamlv3.Node, budget *int, depth int) bool {
	const maxDepth = 100
	if *budget -= 1 + len(node.Value); *budget < 0 || depth > maxDepth {
		return false
	}
	if node.Alias != nil {
		return fits(node.Alias, budget, depth+1)
	}
	for _, child := range node.Content {
		if !fits(child, budget, depth+1) {
			return false
		}
	}
	return true
}

// uniqueKeys refuses a key that is given twice, where the last would win unseen.
// The libraries' strict modes also refuse to override a merged key.
func uniqueKeys(node *yamlv3.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 {
			if first, found := lines[child.Value]; found {
				return fmt.Errorf("line %d: the key %q is already set at line %d", child.Line, child.Value, first)
			}
			lines[child.Value] = child.Line
		}
		if err := uniqueKeys(child); err != nil {
			return err
		}
	}
	return nil
}

// spellNulls keeps the encoder from turning an omitted value into an empty string.
func spellNulls(node *yamlv3.Node) {
	if node.Tag == "!!null" {
		node.Value = "null"
	}
	for _, child := range node.Content {
		spellNulls(child)
	}
}
