// Package yamlfile reads the YAML and JSON files that users bring. It refuses a file that is past
// its limits before decoding it, because the decoders' own limits bound neither time nor memory:
// they allow 10,000 levels of nesting, and count an alias as one value however long it is.
package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Reader reads files, which count together towards its limits.
type Reader struct {
	limits Limits
	// These are the totals so far.
	bytes, expandedBytes, values, indicators, documents int
}

// NewReader returns a Reader that has read nothing yet.
func NewReader(limits Limits) *Reader {
	return &Reader{limits: limits}
}

// ReadText returns a file as UTF-8. It stops reading at the limit of size.
func (r *Reader) ReadText(file io.Reader) ([]byte, error) {
	limit := r.limits.MiB << 20
	data, err := io.ReadAll(io.LimitReader(file, int64(limit-r.bytes)+1))
	if err != nil {
		return nil, err
	}
	if r.bytes += len(data); r.bytes > limit {
		return nil, fmt.Errorf("the input is larger than %d MiB, which is the limit", r.limits.MiB)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		return nil, errors.New("it is not text in UTF-8 or UTF-16")
	}
	// Files that were joined may each have had a byte order mark.
	return bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n")), nil
}

// tagDirective declares a prefix, which the parser copies to every value that uses it.
var tagDirective = regexp.MustCompile(`(^|[\n\r\x{85}\x{2028}\x{2029}])\x{feff}*%TAG[ \t]`)

// Parse returns the documents that are not empty, from a text that ReadText returned.
func (r *Reader) Parse(text []byte) ([]Document, error) {
	for _, indicator := range []byte(indicators) {
		r.indicators += bytes.Count(text, []byte{indicator})
	}
	if r.indicators > maxIndicators {
		return nil, fmt.Errorf("the input has more than %d of the characters %s, which is the limit", maxIndicators, indicators)
	}
	if tagDirective.Match(text) {
		return nil, errors.New("YAML's %TAG directive is not supported")
	}
	roots, err := parseYAML(text)
	if err != nil {
		// JSON is YAML, except for several objects in a row, as jq prints them, and some escapes.
		var isJSON bool
		if roots, isJSON = parseJSON(text); !isJSON {
			return nil, err
		}
	}
	if r.documents += len(roots); r.documents > maxDocuments {
		return nil, fmt.Errorf("the input has more than %d documents, which is the limit", maxDocuments)
	}
	var documents []Document
	for i, root := range roots {
		if err := r.count(root, 1); err != nil {
			return nil, err
		}
		if root.Tag != nullTag {
			documents = append(documents, Document{Number: i + 1, Root: root})
		}
	}
	return documents, nil
}

// count adds a node to the totals as if its aliases were expanded, and stops at the first limit.
// To this walk, a merge key is a key whose value is an alias.
func (r *Reader) count(node *yamlv3.Node, depth int) error {
	if node.Alias != nil {
		node = node.Alias
	}
	r.values++
	// JSON takes up to six bytes for a character, and that is what the decoders are given.
	quoted, _ := json.Marshal(node.Value)
	r.expandedBytes += len(quoted) - len(`""`)
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d: values are nested more than %d deep, which is the limit", node.Line, maxDepth)
	case r.values > r.limits.Values:
		return fmt.Errorf("with any aliases expanded, the input has more than %d keys and values, which is the limit", r.limits.Values)
	case r.expandedBytes > r.limits.MiB<<20:
		return fmt.Errorf("with any aliases expanded, the input is larger than %d MiB, which is the limit", r.limits.MiB)
	}
	for _, child := range node.Content {
		if err := r.count(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// Check returns the text and the documents of a file that is within the limits, for a decoder that has none.
func Check(file io.Reader, limits Limits) ([]byte, []Document, error) {
	r := NewReader(limits)
	text, err := r.ReadText(file)
	if err != nil {
		return nil, nil, err
	}
	documents, err := r.Parse(text)
	return text, documents, err
}
