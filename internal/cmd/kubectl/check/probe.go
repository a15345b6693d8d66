package check

import (
	"context"
	"time"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/installation"
)

// addProbe passes on what the descheduler has said of its probe, whose way to the nodes is not this computer's.
// Without a namespace it looks for one that runs outside the cluster, and says nothing unless that has warned.
func (r *checks) addProbe(ctx context.Context, c *connection.Connection, namespace string, now time.Time) {
	reports, err := installation.ReadProbeReports(ctx, c, namespace, now)
	for _, message := range reports.Messages() {
		r.add("probe", warned, "%s", message)
	}
	switch {
	case namespace == "":
	case err != nil:
		r.add("probe", warned, "whether it reaches the nodes is not known: %v", err)
	case len(reports) == 0:
		r.add("probe", passed, "the descheduler has reported no node as out of its reach")
	}
}
