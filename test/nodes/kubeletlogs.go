//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
	"lifeboat.dev/lifeboat/test/nodes/realnode"
)

// handshakeError is what a kubelet logs when a connection on which nothing was sent ends.
const handshakeError = "TLS handshake error"

// checkKubeletLogs shows that the probe has left no line in any kubelet's log. As a control,
// it then ends the deschedulers, which must leave one on every spare.
func (b *testbed) checkKubeletLogs(ctx context.Context, probed time.Duration, report *log.Logger) error {
	for _, node := range b.nodes {
		count, err := countHandshakeErrors(node)
		if err != nil {
			return err
		}
		if count > 0 {
			return fmt.Errorf("%s has %d lines with %q", node.LogFile(), count, handshakeError)
		}
	}
	if _, err := b.Kubectl(ctx, "delete", "pods", "--namespace", lifeboatNamespace, "--selector", deschedulerSelector, "--wait=false"); err != nil {
		return err
	}
	for _, name := range b.spares {
		err := cluster.Await(ctx, "node "+name+" to log that the probe's connection has ended", func(context.Context) (bool, error) {
			count, err := countHandshakeErrors(b.nodes[name])
			return count > 0, err
		})
		if err != nil {
			return err
		}
	}
	report.Printf("\nIn %.0f s of probing, no kubelet logged a %q. Each live one did when the deschedulers ended.", probed.Seconds(), handshakeError)
	return nil
}

func countHandshakeErrors(node *realnode.Node) (int, error) {
	content, err := os.ReadFile(node.LogFile())
	return bytes.Count(content, []byte(handshakeError)), err
}
