package quota_test

import (
	"testing"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/clitest"
)

func TestGolden(t *testing.T) {
	clitest.RunGolden(t, map[string]clitest.Case{
		"quota":         {Args: "quota -o wide"},
		"quota-json":    {Args: "quota -o json"},
		"quota-partial": {Args: "quota", Denied: []string{"nodes"}},
	})
}
