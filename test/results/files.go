package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// LoadJSON returns the zero value if there is no such file.
func LoadJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		return value, fmt.Errorf("reading %s: %w", path, err)
	}
	return value, nil
}

// SaveJSON writes a value with one field to a line, so that a diff shows what was measured again.
func SaveJSON[T any](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(path, append(data, '\n'))
}

// WriteFile also makes the file's directory.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// Section is one scenario's part of a report in plain text.
type Section struct {
	Scenario string
	Origin   Origin
	Text     string
}

var headingStart = regexp.MustCompile(`(?m)^== `)

// String gives the text under a heading that names the scenario and its origin.
func (s Section) String() string {
	return fmt.Sprintf("== %s: %s\n\n%s\n", s.Scenario, s.Origin.Describe(), strings.TrimSpace(s.Text))
}

// Save replaces the scenario's section of a report, or adds it at the end. The others stay as they are.
func (s Section) Save(path string) error {
	saved, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parts := headingStart.Split(string(saved), -1)
	if parts[0] != "" {
		return fmt.Errorf("%s is no report, as it does not begin with a scenario's heading", path)
	}
	var sections []string
	for _, part := range parts[1:] {
		sections = append(sections, "== "+strings.TrimSpace(part)+"\n")
	}
	if i := slices.IndexFunc(sections, func(section string) bool { return strings.HasPrefix(section, "== "+s.Scenario+":") }); i >= 0 {
		sections[i] = s.String()
	} else {
		sections = append(sections, s.String())
	}
	return WriteFile(path, []byte(strings.Join(sections, "\n")))
}
