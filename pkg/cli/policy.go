package cli

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/policy"
)

const (
	policyKey   = "policy.yaml"
	policyUsage = "Use this policy, not the installed one."
)

// policySource says which policy an answer rests on.
type policySource struct {
	// Source is File, ConfigMap or Defaults.
	Source string `json:"source"`
	Name   string `json:"name,omitempty"`
}

func (s policySource) String() string {
	if s.Name == "" {
		return "the defaults (no installed policy was found)"
	}
	return s.Source + " " + s.Name
}

// findPolicy takes the file that was named, or else the installed policy, or else the defaults.
func (a *app) findPolicy(ctx context.Context, c *cluster) (*policy.Policy, policySource, error) {
	if a.policyFile != "" {
		p, err := policy.ReadFile(a.policyFile)
		return p, policySource{Source: "File", Name: a.policyFile}, err
	}
	installed, err := c.policyConfigMaps(ctx)
	if err != nil {
		c.warn("the installed policy may differ from the defaults: %v", err)
	}
	if len(installed) == 0 {
		p, err := policy.Read("the defaults", strings.NewReader(policy.Default))
		return p, policySource{Source: "Defaults"}, err
	}
	if len(installed) > 1 {
		c.warn("%d policies are installed, and only the first is used; name another with --policy-config-file", len(installed))
	}
	p, err := readPolicy(&installed[0])
	return p, policySource{Source: "ConfigMap", Name: qualified(&installed[0])}, err
}

func (c *cluster) policyConfigMaps(ctx context.Context) ([]corev1.ConfigMap, error) {
	options := metav1.ListOptions{LabelSelector: installedLabel + "," + componentLabel + "=descheduler"}
	list, err := apicall.List(ctx, c.Caller, c.Client.CoreV1().ConfigMaps(metav1.NamespaceAll).List, options)
	if err != nil {
		return nil, fmt.Errorf("looking for its ConfigMap: %w", err)
	}
	return list.Items, nil
}

func readPolicy(configMap *corev1.ConfigMap) (*policy.Policy, error) {
	return policy.Read("in ConfigMap "+qualified(configMap), strings.NewReader(configMap.Data[policyKey]))
}

func qualified(object metav1.Object) string {
	return object.GetNamespace() + "/" + object.GetName()
}
