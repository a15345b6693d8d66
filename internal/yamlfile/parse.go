package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	yamlv3 "go.yaml.in/yaml/v3"
)

const nullTag = "!!null"

// parseYAML returns the root of each document. It expands no alias.
func parseYAML(text []byte) ([]*yamlv3.Node, error) {
	var roots []*yamlv3.Node
	decoder := yamlv3.NewDecoder(bytes.NewReader(text))
	for len(roots) <= maxDocuments {
		var document yamlv3.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
	return roots, nil
}

// parseJSON is parseYAML for JSON values in a row, so that the same checks apply to them.
func parseJSON(text []byte) (roots []*yamlv3.Node, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	stream := &yamlv3.Node{}
	parents, line := []*yamlv3.Node{stream}, 1
	// Whatever follows a limit is left unread, as the caller refuses the input.
	for len(stream.Content) <= maxDocuments && len(parents) <= maxDepth+1 {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return stream.Content, errors.Is(err, io.EOF) && len(parents) == 1
		}
		line += bytes.Count(text[start:decoder.InputOffset()], []byte("\n"))
		if token == json.Delim('}') || token == json.Delim(']') {
			parents = parents[:len(parents)-1]
			continue
		}
		node, parent := nodeOf(token), parents[len(parents)-1]
		node.Line = line
		parent.Content = append(parent.Content, node)
		if node.Kind != yamlv3.ScalarNode {
			parents = append(parents, node)
		}
	}
	return stream.Content, true
}

func nodeOf(token json.Token) *yamlv3.Node {
	switch token {
	case json.Delim('{'):
		return &yamlv3.Node{Kind: yamlv3.MappingNode, Style: yamlv3.FlowStyle}
	case json.Delim('['):
		return &yamlv3.Node{Kind: yamlv3.SequenceNode, Style: yamlv3.FlowStyle}
	case nil:
		return &yamlv3.Node{Kind: yamlv3.ScalarNode, Tag: nullTag}
	}
	if value, ok := token.(string); ok {
		return &yamlv3.Node{Kind: yamlv3.ScalarNode, Style: yamlv3.DoubleQuotedStyle, Value: value}
	}
	return &yamlv3.Node{Kind: yamlv3.ScalarNode, Value: fmt.Sprint(token)}
}
