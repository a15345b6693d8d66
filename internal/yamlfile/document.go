package yamlfile

import (
	"errors"
	"fmt"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/internal/text"
)

// ErrRepeatedKey is an error because the last value would silently win.
var ErrRepeatedKey = errors.New("is already set")

// Document is a document that is within the limits.
type Document struct {
	// Number counts from 1 in each file, and includes empty documents.
	Number int
	Root   *yamlv3.Node
}

// JSON converts a document. It leaves the meaning of each value to the library that kubectl uses.
func (d Document) JSON() ([]byte, error) {
	if err := checkKeys(d.Root); err != nil {
		return nil, err
	}
	prepareToEncode(d.Root)
	data, err := yamlv3.Marshal(d.Root)
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(data)
}

// checkKeys refuses a repeated key, and what an unfilled {{ placeholder }} is to YAML: a key that is a mapping.
// The libraries' strict modes would also refuse to override a merged key.
func checkKeys(node *yamlv3.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 {
			if child.Kind == yamlv3.MappingNode {
				return fmt.Errorf("line %d: this looks like a template; render it first", child.Line)
			}
			if first, found := lines[child.Value]; found {
				return fmt.Errorf("line %d: the key %s %w at line %d", child.Line, text.Quote(child.Value), ErrRepeatedKey, first)
			}
			lines[child.Value] = child.Line
		}
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

// prepareToEncode keeps the encoder from turning an omitted value into an empty string, and from
// multiplying a document's size by indenting each line of its comments and strings.
func prepareToEncode(node *yamlv3.Node) {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	if node.Tag == nullTag {
		node.Value = "null"
	}
	if strings.ContainsAny(node.Value, "\n\u2028\u2029") {
		node.Style = node.Style&yamlv3.TaggedStyle | yamlv3.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		prepareToEncode(child)
	}
}
