package convert_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat.dev/lifeboat/internal/text"
)

// numbered repeats a format with each number below count.
func numbered(count int, format string) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func inLists(depth int, object string) string {
	return strings.Repeat(`{"kind": "List", "items": [`, depth) + object + strings.Repeat("]}", depth)
}

func schedulingManifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: lifeboat.dev/v1alpha1\nkind: SchedulingQuota\nmetadata: {name: %s}\nspec: %s\n", name, spec)
}

func withAnnotation(limits string) string {
	return nativeManifest("q, annotations: {lifeboat.dev/limits-before-headroom: '"+limits+"'}", "{hard: {cpu: 4}}")
}

func TestConvertRefusesInputPastALimitByName(t *testing.T) {
	const exponent = "with an exponent from -99 to 99"
	for name, tc := range map[string]struct{ stdin, want string }{
		"a large file":                {strings.Repeat(" ", 32<<20+1), "larger than 32 MiB"},
		"aliases of a long string":    {"[&a " + strings.Repeat("x", 200_000) + strings.Repeat(", *a", 200) + "]", "larger than 32 MiB"},
		"aliases of a long list":      {"[&a [" + strings.Repeat("x,", 1000) + "]" + strings.Repeat(", *a", 1500) + "]", "more than 1500000 keys and values"},
		"thousands of Lists":          {inLists(3000, ""), "nested more than 100 deep"},
		"six Lists":                   {inLists(6, ""), "Lists are nested more than 5 deep"},
		"a large exponent":            {nativeManifest("q", `{hard: {cpu: "1e999999999"}}`), exponent},
		"a negative exponent":         {nativeManifest("q", `{hard: {cpu: "1e-999999999"}}`), exponent},
		"one in a SchedulingQuota":    {schedulingManifest("q", `{hard: {cpu: "1e-999"}}`), exponent},
		"one in its status":           {schedulingManifest("q", "{}") + `status: {reservations: [{reserved: {cpu: "1e-999"}}]}`, exponent},
		"one in the annotation":       {withAnnotation(`{"cpu": "1e-999"}`), exponent},
		"many keys":                   {nativeManifest("q", "{hard: {"+numbered(1001, "count/r%d: 1,")+"}}"), "more than 1000 keys and scopes"},
		"a SchedulingQuota's scopes":  {schedulingManifest("q", "{scopes: ["+strings.Repeat("Terminating,", 1001)+"]}"), "more than 1000 keys and scopes"},
		"a scope's values":            {nativeManifest("q", "{scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: ["+numbered(1001, "v%d,")+"]}]}}"), "more than 1000 keys and scopes"},
		"many ResourceQuotas":         {numbered(101, "---\n"+nativeManifest("q%d", "{}")), "more than 100 ResourceQuotas"},
		"many SchedulingQuotas":       {numbered(101, "---\n"+schedulingManifest("q%d", "{}")), "more than 100 SchedulingQuotas"},
		"many mistakes in the spec":   {nativeManifest("q", "{hard: {"+numbered(30, "r%d: 1,")+"}}"), ", and more]"},
		"many mistakes in finalizers": {nativeManifest("q, finalizers: ["+numbered(30, "/%d,")+"]", "{}"), ", and more]"},
	} {
		got := runConvert(t, nil, "-f -", tc.stdin)
		if got.code != 1 || got.stdout != "" || !strings.Contains(got.stderr, tc.want) {
			t.Errorf("%s: got %+v, want an error with %q", name, got, tc.want)
		}
	}
}

func TestConvertHoldsAllItsFilesToOneLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "first.yaml")
	if err := os.WriteFile(path, []byte("# A comment.\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got := runConvert(t, nil, "-f "+path+" -f -", strings.Repeat(" ", 32<<20))
	if got.code != 1 || !strings.Contains(got.stderr, "standard input: the input is larger than 32 MiB") {
		t.Errorf("got %+v", got)
	}
}

func TestConvertAcceptsInputAtTheLimits(t *testing.T) {
	for name, tc := range map[string]struct {
		stdin string
		want  int
	}{
		"five Lists":      {inLists(5, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 1}}}"), 1},
		"many keys":       {nativeManifest("q", "{hard: {cpu: 1, "+numbered(999, "count/r%d: 1,")+"}}"), 1},
		"many namespaces": {numbered(101, "---\n"+nativeManifest("q, namespace: n%d", "{hard: {cpu: 1}}")), 101},
		"one namespace":   {numbered(100, "---\n"+nativeManifest("q%d", "{hard: {cpu: 1}}")), 100},
	} {
		if got := runConvert(t, nil, "-f -", tc.stdin); strings.Count(got.stdout, "kind: SchedulingQuota") != tc.want {
			t.Errorf("%s: want %d SchedulingQuotas, got the exit code %d and %q", name, tc.want, got.code, got.stderr)
		}
	}
}

func TestConvertDoesNotWarnOfEveryPairOfQuotas(t *testing.T) {
	small := numbered(50, "---\n"+nativeManifest("small%d", "{hard: {cpu: 1}}"))
	got := runConvert(t, nil, "-f -", nativeManifest("large", "{hard: {cpu: 8}}")+small)
	if warnings := strings.Count(got.stderr, "Warning:"); warnings != 20 {
		t.Errorf("got %d warnings, want 20", warnings)
	}
}

// FuzzConvert checks that input is either refused in one short line, or gives text that convert can read again.
func FuzzConvert(f *testing.F) {
	samples, err := filepath.Glob("../testdata/convert/*")
	if err != nil || len(samples) == 0 {
		f.Fatal("there are no samples:", err)
	}
	for _, sample := range samples {
		data, err := os.ReadFile(sample)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(data))
	}
	f.Add(withAnnotation(`{"cpu": "1e-9"}`))
	f.Add(nativeManifest(`q, annotations: {a: "b\n c", d: 'é'}`, "{hard: {cpu: 15e17, memory: 7Ei, pods: 1}}"))
	f.Add(nativeManifest("q", "&a {hard: {cpu: 1}}") + "---\n" + schedulingManifest("q", "{<<: {hard: {cpu: 2}}, reserveFor: 1m, discount: None}"))
	f.Add(inLists(2, "") + inLists(1, `{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}`))
	f.Fuzz(func(t *testing.T, file string) {
		got := runConvert(t, nil, "-f -", file)
		if all := strings.ReplaceAll(got.stdout+got.stderr, "\n", ""); text.Clean(all) != all {
			t.Errorf("the output is not plain text: %#v", got)
		}
		if got.code != 0 {
			if got.stdout != "" || strings.Count(got.stderr, "\n") != 1 {
				t.Errorf("a refusal is not one line: %#v", got)
			}
			return
		}
		if again := runConvert(t, nil, "-f -", got.stdout); again.code != 0 {
			t.Errorf("its own output is refused with %s%s", again.stderr, got.stdout)
		}
	})
}
