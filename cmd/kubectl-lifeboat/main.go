// Command kubectl-lifeboat shows what is stranded on down nodes, and fences them.
package main

import (
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"lifeboat.dev/lifeboat/pkg/cli"
)

func main() {
	os.Exit(cli.Run(os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
