package status_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/clitest"
)

func TestGolden(t *testing.T) {
	clitest.RunGolden(t, map[string]clitest.Case{
		"status":               {Args: "status"},
		"status-all":           {Args: "status -A"},
		"status-wide":          {Args: "status -A -o wide"},
		"status-json":          {Args: "status -A -o json"},
		"status-yaml":          {Args: "status -o yaml"},
		"status-brake":         {Args: "status --policy-config-file testdata/cautious.yaml"},
		"status-partial":       {Args: "status", Denied: []string{"configmaps", "namespaces", "volumeattachments", "resourcequotas"}},
		"status-without-nodes": {Args: "status", Denied: []string{"nodes"}},
		"status-bad-format":    {Args: "status -o xml"},
		"status-silent":        {Args: "status -A -o wide --policy-config-file testdata/streaming.yaml", Extra: clitest.SilentAndUntainted()},
		"status-silent-json":   {Args: "status -A -o json", Extra: clitest.SilentAndUntainted()},
		"status-budget-ahead":  {Args: "status -n flink --policy-config-file testdata/values-cronjob.yaml", Extra: []runtime.Object{clitest.Budget("flink", "workers", "taskmanager-2")}},
		"status-node":          {Args: "status -A node/dead --no-headers", Denied: []string{"resourcequotas"}},
		"status-up":            {Args: "status up1"},
		"status-no-match":      {Args: "status -l zone=none"},
	})
}
