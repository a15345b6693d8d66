// Command lifeboat-descheduler is the descheduler with RemovePodsFromNotReadyNodes.
package main

import (
	"os"

	"k8s.io/component-base/cli"

	"lifeboat.dev/lifeboat/pkg/descheduler"
)

func main() {
	os.Exit(cli.Run(descheduler.NewCommand()))
}
