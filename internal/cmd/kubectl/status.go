package kubectl

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// outOfScope is the reason for a pod that no profile covers.
const outOfScope verdict.Reason = "OutOfScope"

type status struct {
	Time   time.Time     `json:"time"`
	Policy policySource  `json:"policy"`
	Brakes []brakeStatus `json:"brakes"`
	Nodes  []nodeStatus  `json:"nodes"`
	Pods   []podStatus   `json:"pods"`
	// PodsElsewhere counts the stranded pods of the namespaces that are not shown.
	PodsElsewhere int `json:"podsInOtherNamespaces"`
	completeness

	nodesUnknown bool
}

type brakeStatus struct {
	Profile string `json:"profile"`
	Engaged bool   `json:"engaged"`
	Down    int    `json:"down"`
	Allowed int    `json:"allowed"`
	Nodes   int    `json:"nodes"`
}

type nodeStatus struct {
	Name  string                 `json:"name"`
	Ready corev1.ConditionStatus `json:"ready"`
	Since time.Time              `json:"since"`
	// Lease is Fresh, Expired or Unknown.
	Lease    string    `json:"lease"`
	FencedBy string    `json:"fencedBy,omitempty"`
	Hold     *string   `json:"hold,omitempty"`
	Pods     int       `json:"pods"`
	Blockers []blocker `json:"blockers,omitempty"`
}

type podStatus struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	// State is Terminating, NodeLost for a pod that shows Running, or else the phase.
	State   string         `json:"state"`
	Profile string         `json:"profile,omitempty"`
	Action  verdict.Action `json:"action"`
	Reason  verdict.Reason `json:"reason"`
	Detail  string         `json:"detail"`
	// Due is when the pod is to be evicted or, if it is terminating, removed.
	Due      *time.Time `json:"due,omitempty"`
	Blockers []blocker  `json:"blockers,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show down nodes, their pods, what will happen and when, and what blocks it",
		Example: "  kubectl lifeboat status -A",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := a.status(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(result)
		},
	}
	a.addOutputFlag(cmd)
	a.addAllNamespacesFlag(cmd)
	a.addPolicyFlag(cmd, policyUsage)
	return cmd
}

func (a *app) status(ctx context.Context) (*status, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	p, source, err := a.findPolicy(ctx, c)
	if err != nil {
		return nil, err
	}
	result := &status{Time: a.clock.Now().UTC().Truncate(time.Second), Policy: source, Brakes: []brakeStatus{}, Nodes: []nodeStatus{}, Pods: []podStatus{}}
	namespace := a.namespace(c)
	switch s, err := takeSnapshot(ctx, c, namespace); {
	case apierrors.IsForbidden(err):
		c.warn("which nodes are down is not known, so only pods past their deletion deadline are shown: %v", err)
		result.addOverdue(ctx, c, namespace)
	case err != nil:
		return nil, err
	default:
		f := a.forecast(ctx, c, p, s)
		result.add(c, s, f, gatherObstacles(ctx, c, s, namespace), namespace)
	}
	result.completeness = c.completeness()
	return result, nil
}

func (r *status) add(c *cluster, s *snapshot, f *forecast, o *obstacles, namespace string) {
	for _, profile := range f.profiles {
		b := profile.Brake
		r.Brakes = append(r.Brakes, brakeStatus{Profile: profile.name, Engaged: b.Holds(), Down: b.Down, Allowed: b.Allowed, Nodes: b.Nodes})
	}
	for _, node := range s.down {
		if !verdict.IsDown(node.Node) {
			continue
		}
		for _, err := range []error{node.leaseErr, node.podsErr} {
			if err != nil {
				c.warn("%v", err)
			}
		}
		r.Nodes = append(r.Nodes, describeNode(node, f.fencedBy[node.Name], o, r.Time))
		for _, pod := range node.pods {
			if namespace != "" && pod.Namespace != namespace {
				r.PodsElsewhere++
				continue
			}
			f.warnOf(c, pod)
			r.Pods = append(r.Pods, describePod(pod, node.Node, f, o, r.Time))
		}
	}
}

// addOverdue gives what a tenant who may not read nodes can still be told.
func (r *status) addOverdue(ctx context.Context, c *cluster, namespace string) {
	r.nodesUnknown = true
	pods, err := c.podsIn(ctx, namespace, metav1.ListOptions{})
	if err != nil {
		c.warn("%v", err)
	}
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Time.Before(r.Time) {
			r.Pods = append(r.Pods, describePod(pod, &corev1.Node{}, &forecast{failed: true}, &obstacles{}, r.Time))
		}
	}
}

func describeNode(node *downNode, fencedBy string, o *obstacles, now time.Time) nodeStatus {
	state := verdict.Rules{}.Node(node.Node, node.lease, now)
	described := nodeStatus{
		Name: node.Name, Ready: state.Ready, Since: state.Since.UTC(), Lease: "Expired",
		FencedBy: fencedBy, Pods: len(node.pods), Blockers: o.ofNode(node.Node),
	}
	if node.leaseErr != nil {
		described.Lease = "Unknown"
	} else if state.LeaseFresh() {
		described.Lease = "Fresh"
	}
	if state.Held {
		reason := text.Clean(state.HoldReason)
		described.Hold = &reason
	}
	return described
}

func describePod(pod *corev1.Pod, node *corev1.Node, f *forecast, o *obstacles, now time.Time) podStatus {
	judged, found := f.pods[pod.UID]
	v := verdict.Verdict{Action: verdict.Leave, Reason: outOfScope, Detail: "no profile of the policy covers it"}
	if found {
		v = judged.Verdict
	} else if f.failed {
		v.Reason, v.Detail = verdict.LookupFailed, "no verdict could be given"
	}
	return podStatus{
		Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, State: trueState(pod),
		Profile: judged.profile, Action: v.Action, Reason: v.Reason, Detail: v.Detail, Due: dueAt(v, now),
		Blockers: o.ofPod(pod, node, judged),
	}
}

// trueState does not repeat what a kubelet said before it fell silent.
func trueState(pod *corev1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return "Terminating"
	case pod.Status.Phase == corev1.PodRunning:
		return string(verdict.NodeLost)
	}
	return string(pod.Status.Phase)
}
