// Package cli is the entry point of the kubectl plugin.
package cli

import (
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl"
)

// Run runs kubectl lifeboat with those arguments, and returns its exit code.
func Run(args []string, streams genericiooptions.IOStreams) int {
	return kubectl.Run(args, streams)
}
