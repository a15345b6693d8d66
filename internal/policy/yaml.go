package policy

import (
	"errors"
	"fmt"
	"io"

	"lifeboat.dev/lifeboat/internal/yamlfile"
)

// readDocument returns a file's text, and its one document as JSON. It returns the text even if that does not parse.
func readDocument(file io.Reader) (source, data []byte, err error) {
	reader := yamlfile.NewReader(yamlfile.Config)
	if source, err = reader.ReadText(file); err != nil {
		return nil, nil, err
	}
	documents, err := reader.Parse(source)
	switch {
	case err != nil:
		return source, nil, err
	case len(documents) == 0:
		return source, nil, errors.New("it is empty")
	case len(documents) > 1:
		return source, nil, fmt.Errorf("a second YAML document starts at line %d, and a policy is one document", documents[1].Root.Line)
	}
	normalizeSpelling(documents[0].Root)
	data, err = documents[0].JSON()
	return source, data, err
}
