package policy

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"sigs.k8s.io/yaml"
)

// chartKeys are keys at the top of the chart's values, of which a policy has none.
var chartKeys = []string{
	"admissionPolicies", "affinity", "cmdOptions", "commonLabels", "descheduler", "deschedulerPolicy", "deschedulingInterval",
	"grafanaDashboard", "image", "imagePullSecrets", "podAnnotations", "podDisruptionBudget", "podLabels", "priorityClassName",
	"prometheusRule", "replicas", "resources", "schedule", "scheduler", "serviceAccount", "serviceMonitor", "suspend",
	"tolerations", "topologySpreadConstraints",
}

// ReadFileOrValues is ReadFile for a file that may also have the chart's values. It then
// returns the policy that the chart would make of them, and their kind if they set one.
func ReadFileOrValues(path string) (p *Policy, kind string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, "", fmt.Errorf("reading the policy: %w", err)
	}
	defer func() { _ = file.Close() }()
	source, data, err := readDocument(file)
	if err != nil {
		return nil, "", invalid(path, source, err)
	}
	if inValues, valuesKind, isValues := fromValues(data); isValues {
		if valuesKind != "" && valuesKind != "CronJob" && valuesKind != "Deployment" {
			return nil, "", fmt.Errorf("the chart's values in %s: kind is %q; it must be CronJob or Deployment", path, valuesKind)
		}
		p, err = decode("under deschedulerPolicy in "+path, nil, inValues)
		return p, valuesKind, err
	}
	p, err = decode(path, source, data)
	return p, "", err
}

// fromValues leaves any mistake in the file to be found by decode.
func fromValues(data []byte) (policy []byte, kind string, isValues bool) {
	var values, merged map[string]json.RawMessage
	if json.Unmarshal(data, &values) != nil || values["apiVersion"] != nil || values["profiles"] != nil {
		return nil, "", false
	}
	_ = json.Unmarshal(values["kind"], &kind) // It may be absent.
	if kind != "CronJob" && kind != "Deployment" && !slices.ContainsFunc(chartKeys, func(key string) bool { return values[key] != nil }) {
		return nil, "", false
	}
	// As Helm does, this lays the given keys over the chart's own policy.
	_ = yaml.Unmarshal([]byte(Default), &merged)
	if given := values["deschedulerPolicy"]; given != nil && json.Unmarshal(given, &merged) != nil {
		return given, kind, true
	}
	policy, _ = json.Marshal(merged) // It was JSON before.
	return policy, kind, true
}
