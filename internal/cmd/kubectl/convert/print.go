package convert

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// printConversions prints YAML, with the notes as comments. Warnings go to
// standard error, where they are seen even if the YAML goes straight to kubectl apply.
func printConversions(streams genericiooptions.IOStreams, conversions []conversion, otherKinds []string) error {
	var out bytes.Buffer
	var warnings []string
	printed := sets.New[string]() // One SchedulingQuota can belong to several ResourceQuotas.
	for _, c := range conversions {
		// The SchedulingQuota comes first, so that it is there before the ResourceQuota is raised.
		if q := c.schedulingQuota; q != nil && !printed.Has(quotaName(q)) {
			printed.Insert(quotaName(q))
			if err := writeQuota(&out, nil, schedulingQuotaType, &q.ObjectMeta, q.Spec); err != nil {
				return err
			}
		}
		if err := writeQuota(&out, c.notes, resourceQuotaType, &c.resourceQuota.ObjectMeta, c.resourceQuota.Spec); err != nil {
			return err
		}
		warnings = append(warnings, c.warnings...)
	}
	if len(otherKinds) > 0 {
		warnings = append(warnings, "objects of other kinds are not printed: "+strings.Join(sets.List(sets.New(otherKinds...)), ", "))
	}

	if _, err := out.WriteTo(streams.Out); err != nil {
		return err
	}
	for _, warning := range slices.Compact(warnings) {
		_, _ = fmt.Fprintln(streams.ErrOut, "Warning:", text.Clean(warning))
	}
	return nil
}

// declaredMetadata returns the metadata that a user declares, without what the cluster and kubectl add.
func declaredMetadata(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	annotations := maps.Clone(meta.Annotations)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace, Labels: meta.Labels, Annotations: annotations, Finalizers: meta.Finalizers}
}

// writeQuota writes one YAML document, which has no status.
func writeQuota[Spec corev1.ResourceQuotaSpec | v1alpha1.SchedulingQuotaSpec](out *bytes.Buffer, comments []string, kind metav1.TypeMeta, meta *metav1.ObjectMeta, spec Spec) error {
	data, err := json.Marshal(struct {
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Metadata   metav1.ObjectMeta `json:"metadata"`
		Spec       Spec              `json:"spec"`
	}{kind.APIVersion, kind.Kind, declaredMetadata(meta), spec})
	if err != nil {
		return err
	}
	document, err := printableYAML(data)
	if err != nil {
		return err
	}
	out.WriteString("---\n")
	for _, comment := range comments {
		out.WriteString("# " + text.Clean(comment) + "\n")
	}
	out.WriteString(document)
	return nil
}

// printableYAML turns JSON into YAML that has the same values and is safe to show on a terminal.
// An annotation may contain anything, and the YAML libraries leave some invisible characters as they are.
func printableYAML(data []byte) (string, error) {
	var node yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(escapeUnprintable(string(data))), &node); err != nil {
		return "", err
	}
	if err := useBlockStyle(&node); err != nil {
		return "", err
	}
	var out strings.Builder
	encoder := yamlv3.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&node); err != nil {
		return "", err
	}
	err := encoder.Close()
	return escapeUnprintable(out.String()), err
}

// useBlockStyle takes JSON's style off a document. A string with an unprintable
// character keeps its double quotes, inside which that character can be escaped.
func useBlockStyle(node *yamlv3.Node) error {
	if node.Tag == "!!str" {
		if text.Clean(node.Value) != node.Value {
			return nil
		}
		return node.Encode(node.Value) // It quotes whatever could be taken for another type.
	}
	node.Style = 0
	for _, child := range node.Content {
		if err := useBlockStyle(child); err != nil {
			return err
		}
	}
	return nil
}

// escapeUnprintable uses the escapes of YAML's double-quoted strings. It keeps the ends of lines.
func escapeUnprintable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r == '\n' || strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(text.Clean(string(r)))
		}
	}
	return b.String()
}
