package kubectl_test

import (
	"testing"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/clitest"
)

func TestGolden(t *testing.T) {
	clitest.RunGolden(t, map[string]clitest.Case{
		"mistyped": {Args: "stauts"},
	})
}
