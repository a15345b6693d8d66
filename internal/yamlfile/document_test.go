package yamlfile

import (
	"strings"
	"testing"

	yamlv3 "go.yaml.in/yaml/v3"
)

func TestEncodingDoesNotMultiplyTheSizeOfDeepText(t *testing.T) {
	for name, value := range map[string]string{
		"a string":  "'" + strings.Repeat("a\n\n", 1000) + "'",
		"a comment": "\n" + strings.Repeat("#a\n", 1000) + "a",
	} {
		file := strings.Repeat("[", 90) + value + strings.Repeat("]", 90)
		documents, err := NewReader(Config).Parse([]byte(file))
		if err != nil {
			t.Fatal(err)
		}
		prepareToEncode(documents[0].Root)
		if encoded, err := yamlv3.Marshal(documents[0].Root); err != nil || len(encoded) > 2*len(file) {
			t.Errorf("%s: %d bytes became %d, with the error %v", name, len(file), len(encoded), err)
		}
	}
}
