package recovery

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/advice"
	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/text"
)

var unreachableNodes = metrics.NewGauge(&metrics.GaugeOpts{
	Name: "lifeboat_probe_unreachable_nodes",
	Help: "Selected nodes that renew their Lease, and whose machine does not answer this replica's probe.",
})

// ReportUnreachable says which nodes are out of the probe's reach, before one of them fails, until ctx ends.
// A standby runs it too, as its way to the nodes is not the leader's. The writer is nil in a dry run.
func ReportUnreachable(ctx context.Context, watcher *nodehealth.Watcher, writer *events.Writer) {
	registerMetrics()
	var reported []string
	var reportedAt time.Time
	for apicall.Sleep(ctx, time.Second) {
		nodes, now := watcher.Unreachable(), time.Now()
		unreachableNodes.Set(float64(len(nodes)))
		if writer != nil {
			_ = writer.Retry(ctx) // The log and the gauge say the same as an Event that is lost.
		}
		if !isNews(reported, nodes, now.Sub(reportedAt)) {
			continue
		}
		reported, reportedAt = nodes, now
		event := probeEvent(nodes, now)
		klog.FromContext(ctx).Info(event.Reason, "message", text.Clean(event.Message))
		if writer != nil {
			writer.Add(ctx, event)
		}
	}
}

// isNews keeps the reports few while nodes come and go behind a firewall.
func isNews(reported, nodes []string, age time.Duration) bool {
	switch {
	case len(nodes) == 0:
		return len(reported) > 0
	case len(nodes) >= 2*len(reported):
		return true
	case !slices.Equal(nodes, reported):
		return age >= time.Minute
	}
	return age >= events.ProbeRepeat
}

func probeEvent(nodes []string, now time.Time) events.Event {
	const inMessage, inAnnotation = 3, 200
	event := events.AboutSelf()
	event.State = now.UTC().Format(time.RFC3339)
	if len(nodes) == 0 {
		event.Type, event.Reason, event.Message = corev1.EventTypeNormal, events.ReasonReachable, "No node is out of the probe's reach any more."
		return event
	}
	if len(nodes) <= inAnnotation {
		event.Nodes = nodes
	}
	return event.Warn(events.ReasonUnreachable, "", fmt.Sprintf(
		"%d node(s) are out of the probe's reach, such as %s: they renew their Lease, but their machines do not answer. "+
			"With unansweredAfter they are never found silent, and with silentAfter alone a stopped kubelet costs them their pods. %s.",
		len(nodes), strings.Join(nodes[:min(len(nodes), inMessage)], ", "), advice.ForUnreachable))
}
