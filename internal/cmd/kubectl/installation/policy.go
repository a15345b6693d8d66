package installation

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/policy"
)

const policyKey = "policy.yaml"

// PolicyFlagUsage is the help text for a verb that passes the flag's value to FindPolicy.
const PolicyFlagUsage = "Use this policy, or the one in this file of the chart's values, and not the installed one."

// AddPolicyFlag adds --policy-config-file to a command.
func AddPolicyFlag(cmd *cobra.Command, file *string, usage string) {
	cmd.Flags().StringVar(file, "policy-config-file", "", usage)
	_ = cmd.MarkFlagFilename("policy-config-file", "yaml", "yml", "json")
}

// PolicySource says which policy an answer is based on.
type PolicySource struct {
	// Source is File, ConfigMap, Defaults or Unknown.
	Source string `json:"source"`
	Name   string `json:"name,omitempty"`
	// LookupFailed is set if the defaults are used because the installed policy could not be looked for.
	LookupFailed bool `json:"unseen,omitempty"`
	// Kind is the kind of descheduler that a file of the chart's values gives, or empty.
	Kind string `json:"-"`
	// Namespace is that of the ConfigMap, and so of the installed descheduler.
	Namespace string `json:"-"`
}

func (s PolicySource) String() string {
	if s.LookupFailed {
		return "the defaults (the installed policy could not be looked for)"
	}
	if s.Source == "Defaults" {
		return "the defaults (no installed policy was found)"
	}
	return strings.TrimSpace(s.Source + " " + s.Name)
}

// FindPolicy returns the policy in the file, if one is named, or else the installed policy, or else
// the defaults. If the installed one is broken or ambiguous, it warns and returns
// nil, so that the rest of the answer can still be given.
func FindPolicy(ctx context.Context, c *connection.Connection, file string) (*policy.Policy, PolicySource, error) {
	if file != "" {
		p, kind, err := policy.ReadFileOrValues(file)
		return p, PolicySource{Source: "File", Name: file, Kind: kind}, err
	}
	installed, err := PolicyConfigMaps(ctx, c)
	if err != nil {
		c.Warn("the installed policy may differ from the defaults: %v", err)
	}
	switch len(installed) {
	case 0:
		source := PolicySource{Source: "Defaults", LookupFailed: err != nil}
		p, err := policy.Read("the defaults", strings.NewReader(policy.Default))
		return p, source, err
	case 1:
		p, err := ReadPolicy(&installed[0])
		if err != nil {
			c.Warn("no verdicts could be given: %v", err)
		}
		return p, PolicySource{Source: "ConfigMap", Name: klog.KObj(&installed[0]).String(), Namespace: installed[0].Namespace}, nil
	}
	names := make([]string, len(installed))
	for i := range installed {
		names[i] = klog.KObj(&installed[i]).String()
	}
	c.Warn("no verdicts could be given: each of the ConfigMaps %s is labelled as the policy; choose with --policy-config-file", strings.Join(names, ", "))
	return nil, PolicySource{Source: "Unknown"}, nil
}

// PolicyConfigMaps lists the ConfigMaps of all namespaces that are labelled as a descheduler's policy.
func PolicyConfigMaps(ctx context.Context, c *connection.Connection) ([]corev1.ConfigMap, error) {
	options := metav1.ListOptions{LabelSelector: NameLabel + "," + componentLabel + "=descheduler"}
	configMaps, err := connection.List[*corev1.ConfigMap](ctx, c, "ConfigMaps", c.Client.CoreV1().ConfigMaps, metav1.NamespaceAll, options)
	if err != nil {
		return nil, fmt.Errorf("looking for its ConfigMap: %w", err)
	}
	return connection.Values(configMaps), nil
}

// ReadPolicy parses and validates the policy in one of the PolicyConfigMaps.
func ReadPolicy(configMap *corev1.ConfigMap) (*policy.Policy, error) {
	return policy.Read("in ConfigMap "+klog.KObj(configMap).String(), strings.NewReader(configMap.Data[policyKey]))
}
