package convert_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/clitest"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

type convertResult struct {
	stdout, stderr string
	code           int
}

// runConvert runs the command. With a nil cluster, connecting fails.
func runConvert(t *testing.T, c *connection.Connection, args, stdin string) convertResult {
	var stdout, stderr bytes.Buffer
	streams := genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &stdout, ErrOut: &stderr}
	code := clitest.Run(t, c, clitest.Now, streams, strings.Fields("convert "+args)...)
	return convertResult{stdout: stdout.String(), stderr: stderr.String(), code: code}
}

func nativeManifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: %s}\nspec: %s\n", name, spec)
}

func TestConvertGolden(t *testing.T) {
	live, _ := clitest.FakeCluster(nil)
	for name, tc := range map[string]struct {
		args, stdin string
		cluster     *connection.Connection
	}{
		"team":     {args: "-f testdata/convert/team.yaml"},
		"headroom": {args: "-f testdata/convert/team.yaml --headroom 33% -n shop"},
		"scoped":   {args: "-f testdata/convert/scoped.yaml"},
		"odd":      {args: "-f testdata/convert/odd.yaml"},
		"exported": {args: "-f testdata/convert/exported.yaml -f -", stdin: clitest.ReadInput(t, "convert/list.json")},
		"by-hand":  {args: "-f testdata/convert/by-hand.yaml"},
		"cluster":  {cluster: live},
		"one-of-two": {
			args:  "first -f -",
			stdin: nativeManifest("first", "{hard: {cpu: 4}}") + "---\n" + nativeManifest("second", "{hard: {cpu: 4}}"),
		},
		"name-taken": {
			args: "-f -",
			stdin: nativeManifest("q", "{hard: {cpu: 4}}") +
				"---\n{apiVersion: lifeboat.dev/v1alpha1, kind: SchedulingQuota, metadata: {name: q}, spec: {hard: {cpu: 1}, scopes: [Terminating]}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := runConvert(t, tc.cluster, tc.args, tc.stdin)
			clitest.CompareWithGolden(t, name,
				fmt.Appendf(nil, "%s-- standard error\n%s-- exit code %d\n", got.stdout, got.stderr, got.code))
		})
	}
}

func TestConvertRefusesBadInputAndPrintsNothing(t *testing.T) {
	good := nativeManifest("good", "{hard: {cpu: 1}}") + "---\n"
	denied, _ := clitest.FakeCluster([]string{"resourcequotas"})
	withoutCRD, _ := clitest.FakeCluster(nil)
	withoutCRD.ListQuotas = func(context.Context, string) (*v1alpha1.SchedulingQuotaList, error) {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: "schedulingquotas"}, "")
	}
	var report bytes.Buffer
	for _, tc := range []struct {
		name, args, stdin string
		cluster           *connection.Connection
	}{
		{name: "no such file", args: "-f testdata/convert/team.yaml -f missing.yaml"},
		{name: "an empty file", args: "-f -"},
		{name: "no such name", args: "team other -f testdata/convert/team.yaml"},
		{name: "broken YAML", args: "-f -", stdin: good + "kind: [\n"},
		{name: "broken JSON", args: "-f -", stdin: `{"kind": "ResourceQuota", "spec": {`},
		{name: "no object", args: "-f -", stdin: good + "replicas: 3\n"},
		{name: "a template", args: "-f -", stdin: good + "kind: ResourceQuota\nmetadata:\n  name: {{ .Release.Name }}\n"},
		{name: "a missing separator", args: "-f -", stdin: nativeManifest("a", "{}") + nativeManifest("b", "{}")},
		{name: "a repeated key in JSON", args: "-f -", stdin: `{"kind": "ResourceQuota", "kind": "Secret"}`},
		{name: "another version", args: "-f -", stdin: good + "apiVersion: core/v1\nkind: ResourceQuota\n"},
		{name: "no name", args: "-f -", stdin: good + nativeManifest(`""`, "{}")},
		{name: "a misspelt field", args: "-f -", stdin: good + nativeManifest("q", "{hard: {cpu: 1}, scope: [Terminating]}")},
		{name: "a misspelt key", args: "-f -", stdin: good + nativeManifest("q", "{hard: {request.cpu: 1}}")},
		{name: "a key that is not text", args: "-f -", stdin: good + nativeManifest("q", `{hard: {"a\e[2J\nb": x}}`)},
		{name: "no quantity", args: "-f -", stdin: good + nativeManifest("q", "{hard: {memory: 4GB}}")},
		{name: "no value", args: "-f -", stdin: good + nativeManifest("q", "\n  hard:\n    memory:")},
		{name: "a negative limit", args: "-f -", stdin: good + nativeManifest("q", "{hard: {cpu: -1}}")},
		{name: "a huge limit", args: "-f -", stdin: good + nativeManifest("q", `{hard: {cpu: "1e30"}}`)},
		{name: "an unknown scope", args: "-f -", stdin: good + nativeManifest("q", "{hard: {cpu: 1}, scopes: [Stranded]}")},
		{name: "a bad item", args: "-f -", stdin: `{"kind": "ResourceQuotaList", "items": [{"metadata": {"name": "a"}}, {"spec": {"hard": 3}}]}`},
		{name: "a bad annotation", args: "-f -", stdin: nativeManifest("q, annotations: {lifeboat.dev/limits-before-headroom: eight}", "{hard: {cpu: 16}}")},
		{name: "one quota twice", args: "-f testdata/convert/team.yaml -f -", stdin: nativeManifest("team", "{}")},
		{name: "another namespace", args: "-n flink -f testdata/convert/exported.yaml"},
		{name: "files and all namespaces", args: "-A -f testdata/convert/team.yaml"},
		{name: "headroom with no unit", args: "--headroom 2"},
		{name: "no headroom", args: "--headroom 0%"},
		{name: "no permission", cluster: denied},
		{name: "no CRD", cluster: withoutCRD},
	} {
		got := runConvert(t, tc.cluster, tc.args, tc.stdin)
		if got.code != 1 || got.stdout != "" {
			t.Errorf("%s: exit code %d, and this output:\n%s", tc.name, got.code, got.stdout)
		}
		fmt.Fprintf(&report, "-- %s\n%s", tc.name, got.stderr)
	}
	clitest.CompareWithGolden(t, "errors", report.Bytes())
}

func TestConvertReadsAFileHoweverItWasSaved(t *testing.T) {
	const asJSON = `{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "%s"}, "spec": {"hard": {"cpu": 0.5}}}` + "\n"
	plain := nativeManifest("a", "{hard: {cpu: 500m}}") + "---\n" + nativeManifest("b", "{hard: {cpu: 500m}}")
	windows := "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n")
	powerShell, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	if err != nil {
		t.Fatal(err)
	}
	want := runConvert(t, nil, "-f -", plain)
	for name, saved := range map[string]string{
		"with a BOM and CRLF":      windows,
		"as UTF-16":                string(powerShell),
		"with empty documents":     "---\n---\n" + plain + "...\n---\n# The end.",
		"as JSON objects in a row": fmt.Sprintf(asJSON+asJSON, "a", "b"),
		"as JSON documents":        fmt.Sprintf(asJSON+"---\n"+asJSON, "a", "b"),
		"with anchors":             "kind: ResourceQuotaList\nitems:\n- &a {metadata: {name: a}, spec: {hard: {cpu: .5}}}\n- {<<: *a, metadata: {name: b}}\n",
	} {
		if got := runConvert(t, nil, "-f -", saved); got != want || got.code != 0 {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestConvertingTheOutputAgainChangesNoObject(t *testing.T) {
	objects := func(output string) (kept []string) {
		for line := range strings.Lines(output) {
			if !strings.HasPrefix(line, "#") {
				kept = append(kept, line)
			}
		}
		return kept
	}
	for _, sample := range []string{"team.yaml", "scoped.yaml", "odd.yaml", "by-hand.yaml"} {
		first := runConvert(t, nil, "-f -", clitest.ReadInput(t, "convert/"+sample))
		inputs := map[string]string{"the whole output": first.stdout}
		if sample == "team.yaml" {
			inputs["only the ResourceQuota"] = first.stdout[strings.LastIndex(first.stdout, "---\n"):]
		}
		for name, input := range inputs {
			for _, args := range []string{"-f -", "-f - --headroom 10%"} {
				second := runConvert(t, nil, args, input)
				if diff := cmp.Diff(objects(first.stdout), objects(second.stdout)); diff != "" || second.stderr == "" {
					t.Errorf("%s, %s, %s: warnings %q; -first +second:\n%s", sample, name, args, second.stderr, diff)
				}
			}
		}
	}
}
