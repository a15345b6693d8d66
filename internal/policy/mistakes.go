package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
)

// This file handles mistakes that are common in policies written for the stock descheduler.

// normalizeSpelling accepts preEvictionFilter, which is how upstream's README spells it, and which upstream's decoder ignores.
func normalizeSpelling(node *yamlv3.Node) {
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 1 && node.Content[i-1].Value == "plugins" {
			for key := range slices.Chunk(child.Content, 2) {
				if key[0].Value == "preEvictionFilter" {
					key[0].Value = "preevictionfilter"
				}
			}
		}
		normalizeSpelling(child)
	}
}

// evictorKeys stood at the top of a policy in descheduler/v1alpha1, and have these forms in DefaultEvictor's arguments.
var evictorKeys = map[string]string{
	"evictLocalStoragePods":   "podProtections: {defaultDisabled: [PodsWithLocalStorage]}",
	"evictSystemCriticalPods": "podProtections: {defaultDisabled: [SystemCriticalPods]}",
	"evictDaemonSetPods":      "podProtections: {defaultDisabled: [DaemonSetPods]}",
	"evictFailedBarePods":     "podProtections: {defaultDisabled: [FailedBarePods]}",
	"ignorePvcPods":           "podProtections: {extraEnabled: [PodsWithPVC]}",
}

func misplacedKey(policy []byte) error {
	var keys map[string]json.RawMessage
	_ = json.Unmarshal(policy, &keys) // Decoding the policy says what is wrong.
	for _, key := range slices.Sorted(maps.Keys(evictorKeys)) {
		if keys[key] != nil {
			return fmt.Errorf("%s: has no effect at the top of a policy, as it is an argument of DefaultEvictor; "+
				"take it out, and if it was true, give DefaultEvictor in each profile's pluginConfig the args %s", key, evictorKeys[key])
		}
	}
	return nil
}

// invalidWhitespace lists characters that look like spaces in an editor, but are not spaces in YAML.
var invalidWhitespace = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"a no-break space (U+00A0), as text copied from a web page does", regexp.MustCompile(`^[^#]*\x{a0}`)},
	{"a tab in its indentation, which YAML does not allow", regexp.MustCompile(`^ *\t[ \t]*[-\w]`)},
}

// withWhitespaceHint adds the likely cause of an error, if the file has such a character.
func withWhitespaceHint(err error, file []byte) error {
	for number, line := range strings.Split(string(file), "\n") {
		for _, space := range invalidWhitespace {
			if space.pattern.MatchString(line) {
				return fmt.Errorf("line %d has %s; use ordinary spaces there (%w)", number+1, space.name, err)
			}
		}
	}
	return err
}
