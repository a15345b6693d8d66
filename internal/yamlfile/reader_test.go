package yamlfile

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

// toJSON reads files with one Reader, and returns their documents.
func toJSON(limits Limits, files ...string) (converted []string, err error) {
	r := NewReader(limits)
	for _, file := range files {
		text, err := r.ReadText(strings.NewReader(file))
		if err != nil {
			return nil, err
		}
		documents, err := r.Parse(text)
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			data, err := document.JSON()
			if err != nil {
				return nil, err
			}
			converted = append(converted, string(data))
		}
	}
	return converted, nil
}

func asUTF16(text string) string {
	data := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

func nested(depth int) string {
	return strings.Repeat("[", depth) + strings.Repeat("]", depth)
}

// chain returns anchors, each of which has the one before it in place of every @.
func chain(length int, value string) string {
	text := "a0: &a0 {k: v}\n"
	for i := range length {
		text += fmt.Sprintf("a%d: &a%[1]d %s\n", i+1, strings.ReplaceAll(value, "@", fmt.Sprint("*a", i)))
	}
	return text
}

func TestLimits(t *testing.T) {
	small := Limits{MiB: 1, Values: 1000}
	half := strings.Repeat("x", 1<<19)
	list := func(items int) string { return "[" + strings.Repeat("1,", items-1) + "1]" }
	const tagged = "%TAG !e! tag:example.com,2000:\n---\n!e!a b"
	for name, tc := range map[string]struct {
		limits Limits
		files  []string
		want   string // It is empty if the files are to be accepted.
	}{
		"the largest size":              {small, []string{half + half}, ""},
		"one byte more":                 {small, []string{half + half + "\n"}, "the input is larger than 1 MiB"},
		"the size of several files":     {small, []string{"#" + half, "#" + half}, "the input is larger than 1 MiB"},
		"aliases of a long string":      {small, []string{"[&a " + half + ", *a, *a]"}, "aliases expanded, the input is larger than 1 MiB"},
		"what JSON makes longer":        {small, []string{strings.Repeat("<", 1<<18)}, "aliases expanded, the input is larger than 1 MiB"},
		"a tag directive after another": {small, []string{"%YAML 1.1\r" + tagged}, "%TAG"},
		"a comment about tags":          {small, []string{"a: b # %TAG ! is not used"}, ""},
		"the most values":               {small, []string{list(999)}, ""},
		"one value more":                {small, []string{list(1000)}, "more than 1000 keys and values"},
		"the values of several files":   {small, []string{list(500), list(500)}, "more than 1000 keys and values"},
		"the values of JSON in a row":   {small, []string{list(500) + list(500)}, "more than 1000 keys and values"},
		"aliases of aliases":            {small, []string{chain(10, "[@, @]")}, "more than 1000 keys and values"},
		"merges of merges":              {small, []string{chain(10, "{<<: [@, @]}")}, "more than 1000 keys and values"},
		"the deepest nesting":           {small, []string{nested(100)}, ""},
		"one level more":                {small, []string{nested(101)}, "line 1: values are nested more than 100 deep"},
		"nesting in JSON in a row":      {small, []string{"{}\n" + nested(101)}, "line 2: values are nested more than 100 deep"},
		"nesting past the parser's":     {small, []string{nested(20_000)}, "nested more than 100 deep"},
		"nesting through aliases":       {Config, []string{chain(100, "[@]")}, "nested more than 100 deep"},
		"an anchor that holds itself":   {small, []string{"&a [*a]"}, "nested more than 100 deep"},
		"too many documents":            {Manifests, []string{strings.Repeat("---\n", maxDocuments+1)}, "more than 50000 documents"},
		"too many JSON documents":       {Manifests, []string{strings.Repeat("{}", maxDocuments+1)}, "more than 50000 documents"},
		"too many indicators to parse":  {Manifests, []string{strings.Repeat(",", maxIndicators+1)}, "more than 2000000 of the characters"},
		"a tag directive":               {small, []string{tagged}, "%TAG"},
		"a tag directive in UTF-16":     {small, []string{asUTF16(tagged)}, "%TAG"},
		"UTF-16 behind UTF-8's mark":    {small, []string{"\ufeff" + asUTF16(tagged)}, "not text in UTF-8 or UTF-16"},
		"a repeated key in JSON":        {small, []string{"{}\n{\"a\": 1,\n\"a\": 2}"}, `line 3: the key "a" is already set at line 2`},
		"JSON that is cut short":        {small, []string{"{}\n{\"a\": 1"}, "yaml:"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := toJSON(tc.limits, tc.files...)
			if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got the error %v, want %q", err, tc.want)
			}
		})
	}
}

func TestReadingStopsAtTheLimit(t *testing.T) {
	file := strings.NewReader(strings.Repeat(" ", 3<<20))
	if _, err := NewReader(Config).ReadText(file); err == nil || file.Len() != 2<<20-1 {
		t.Errorf("got the error %v, with %d bytes unread", err, file.Len())
	}
}

func TestADocumentMeansTheSameHoweverItIsWritten(t *testing.T) {
	const document = `{"a":[1.5,true,null,"no"],"b":" x/\n\ny\n","c":{}}`
	const asYAML = "a: [1.5, yes, ~, 'no'] # why\nb: |2\n   x/\n\n  y\nc: {}\n"
	for name, file := range map[string]string{
		"YAML":                     asYAML + "---\n" + asYAML,
		"files that were joined":   "\ufeff" + asYAML + "\ufeff---\n" + asYAML,
		"empty documents":          "---\n---\n" + asYAML + "---\nnull\n---\n" + asYAML + "---\n",
		"JSON in a row":            document + "\nnull\n" + document,
		"JSON in a row, in UTF-16": asUTF16(document + "\r\n" + document),
		"JSON's own escapes":       strings.ReplaceAll(document+document, "/", `\/`),
	} {
		got, err := toJSON(Config, file)
		if diff := cmp.Diff([]string{document, document}, got); err != nil || diff != "" {
			t.Errorf("%s: got the error %v; -want +got:\n%s", name, err, diff)
		}
	}
}
