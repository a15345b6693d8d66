package installation

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/recovery/events"
	"lifeboat.dev/lifeboat/internal/text"
)

// ProbeReports has the Event of each replica of the descheduler that says that nodes are out of its probe's reach.
type ProbeReports []*corev1.Event

// ReadProbeReports reads the Events of the descheduler in that namespace. One that does not run in a pod writes them in the default namespace.
func ReadProbeReports(ctx context.Context, c *connection.Connection, namespace string, now time.Time) (ProbeReports, error) {
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	selectors := metav1.ListOptions{FieldSelector: "source=" + events.Component}
	all, err := connection.List[*corev1.Event](ctx, c, "the descheduler's Events", c.Client.CoreV1().Events, namespace, selectors)
	if err != nil {
		return nil, err
	}
	latest := map[string]*corev1.Event{}
	for _, event := range all {
		// What still held would have been said again by now.
		current := now.Sub(event.LastTimestamp.Time) < events.ProbeRepeat+time.Minute
		last := latest[event.InvolvedObject.Name]
		if current && (event.Reason == events.ReasonUnreachable || event.Reason == events.ReasonReachable) && (last == nil || last.LastTimestamp.Before(&event.LastTimestamp)) {
			latest[event.InvolvedObject.Name] = event
		}
	}
	var reports ProbeReports
	for _, replica := range slices.Sorted(maps.Keys(latest)) {
		if latest[replica].Reason == events.ReasonUnreachable {
			reports = append(reports, latest[replica])
		}
	}
	return reports, nil
}

// Messages returns what each replica has said, and when.
func (r ProbeReports) Messages() (messages []string) {
	for _, event := range r {
		replica := "the descheduler"
		if event.InvolvedObject.Kind == "Pod" {
			replica = "pod " + event.InvolvedObject.Name
		}
		messages = append(messages, text.Clean(replica+" said at "+event.LastTimestamp.UTC().Format(time.RFC3339)+": "+event.Message))
	}
	return messages
}

// MayConcern reports whether a replica has named a node, or has found too many to name.
func (r ProbeReports) MayConcern(node string) bool {
	return slices.ContainsFunc(r, func(event *corev1.Event) bool {
		names, named := event.Annotations[events.NodesAnnotation]
		return !named || slices.Contains(strings.Split(names, ","), node)
	})
}
