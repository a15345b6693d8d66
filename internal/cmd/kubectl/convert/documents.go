package convert

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// manifestDocument is one document of a file, as JSON.
type manifestDocument struct {
	position string
	data     json.RawMessage
}

// splitDocuments returns the documents of a YAML or JSON file that are not empty.
func splitDocuments(data []byte) ([]manifestDocument, error) {
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n")) // Files that were joined may each have had a byte order mark.
	documents, err := splitYAML(data)
	// JSON is YAML, except for several objects in a row, as jq prints them, and some escapes.
	if err != nil && !errors.Is(err, errRepeatedKey) {
		if objects, ok := splitJSON(data); ok {
			return objects, nil
		}
	}
	return documents, err
}

// errRepeatedKey is an error because the last value would silently win, and a whole quota could be lost.
var errRepeatedKey = errors.New("a key is repeated, or a --- is missing")

func splitYAML(data []byte) ([]manifestDocument, error) {
	var documents []manifestDocument
	decoder := yamlv3.NewDecoder(bytes.NewReader(data))
	for number := 1; ; number++ {
		var node yamlv3.Node
		switch err := decoder.Decode(&node); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, fmt.Errorf("document %d: %w", number, err)
		case len(node.Content) == 0 || node.Content[0].Tag == "!!null":
			continue
		}
		position := fmt.Sprintf("document %d (from line %d)", number, node.Content[0].Line)
		converted, err := documentToJSON(node.Content[0])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", position, err)
		}
		documents = append(documents, manifestDocument{position: position, data: converted})
	}
}

// documentToJSON leaves the meaning of each value to the library that kubectl uses.
func documentToJSON(node *yamlv3.Node) ([]byte, error) {
	if err := checkKeys(node); err != nil {
		return nil, err
	}
	data, err := yamlv3.Marshal(node)
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(data)
}

// checkKeys refuses a repeated key, and what an unfilled {{ placeholder }} is to YAML: a key that is a mapping.
func checkKeys(node *yamlv3.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 {
			if child.Kind == yamlv3.MappingNode {
				return fmt.Errorf("line %d: this looks like a template; render it first", child.Line)
			}
			if first, found := lines[child.Value]; found {
				return fmt.Errorf("line %d: %q is already set at line %d: %w", child.Line, child.Value, first, errRepeatedKey)
			}
			lines[child.Value] = child.Line
		}
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

func splitJSON(data []byte) (documents []manifestDocument, ok bool) {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		document := manifestDocument{position: fmt.Sprint("document ", len(documents)+1)}
		if err := decoder.Decode(&document.data); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		documents = append(documents, document)
	}
}
