package judge

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/times"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Simulation foretells what would become of the pods of nodes that lose power.
type Simulation struct {
	SimulationOptions
	inventory *Inventory
	zones     map[string]zone
	// states has, for each profile, the state of each node that it selects.
	states [][]verdict.Node
}

// SimulationOptions say what the cluster does about a failure.
type SimulationOptions struct {
	Profiles []*Profile
	Limits   Limits
	// Now is the time of the failure.
	Now time.Time
	// NodeMonitorGrace is how long Kubernetes takes to mark a dead node down.
	NodeMonitorGrace time.Duration
	// SinglePasses is set if the descheduler does not keep running, and so finds no node silent.
	SinglePasses bool
	// Lag is how much later than it is due the descheduler may act.
	Lag time.Duration
}

// Loss is a pod of a node that has failed.
type Loss struct {
	Pod *corev1.Pod
	Course
	// Job is the pod's controller, if that is a Job that could be read.
	Job *batchv1.Job
	// Budgets are those that cover the pod.
	Budgets Budgets
	// RefusedWhileReady is set if its budget refuses only until the node is marked down.
	RefusedWhileReady bool
	// Err is the failure of a lookup that its verdicts need.
	Err error
}

// NewSimulation returns a Simulation of failures in the cluster as it is.
func NewSimulation(inventory *Inventory, options SimulationOptions) *Simulation {
	s := &Simulation{SimulationOptions: options, inventory: inventory, zones: countZones(inventory.Nodes)}
	for _, profile := range options.Profiles {
		var states []verdict.Node
		for _, node := range inventory.Nodes {
			if profile.Scope.Nodes.Match(node.Labels) {
				lease, err := inventory.lease(node.Name)
				states = append(states, profile.nodeState(node, lease, err, options.Now))
			}
		}
		s.states = append(s.states, states)
	}
	return s
}

// Fail returns the pods that have a replacement to wait for if those Ready nodes fail together.
// It takes each node to have just renewed its Lease, which is the slowest case.
func (s *Simulation) Fail(nodes []*corev1.Node) (losses []Loss) {
	brakes, delays := s.brakes(nodes), taintDelays(s.zones, nodes)
	lostOf, allowance := s.countLostByBudget(nodes), s.Limits.NewAllowance()
	for _, node := range nodes {
		phases := s.phases(node, brakes, delays)
		down := s.planDown(phases[len(phases)-1], brakes)
		for _, object := range s.inventory.pods[node.Name] {
			if verdict.IsFinished(object) || verdict.BelongsToNode(object) || object.DeletionTimestamp != nil {
				continue
			}
			pod := &Pod{Judgement: Judgement{Facts: verdict.Facts{Pod: object}}}
			for v := range down.Views {
				if j, inScope := down.judge(&down.Views[v], object, s.inventory, true); inScope {
					pod.add(j)
				}
			}
			var refused refusal
			budgets := s.inventory.budgets[object.Namespace].covering(object)
			if len(budgets) > 0 {
				refused = budgets.refuseLoss(object, lostOf[budgets[0].UID])
			}
			if refused.Reason == "" && pod.View != nil {
				if limit, reached := LimitReached(allowance.Take(object)); reached {
					refused.Verdict = limit
				}
			}
			losses = append(losses, Loss{
				Pod: object, Course: pod.course(phases, refused, s.Lag), Job: s.jobOf(object),
				Budgets: budgets, RefusedWhileReady: refused.whileReady, Err: pod.Err,
			})
		}
	}
	return losses
}

func (s *Simulation) jobOf(pod *corev1.Pod) *batchv1.Job {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return nil
	}
	if job, _ := s.inventory.job(key{Namespace: pod.Namespace, Name: owner.Name}); job != nil && job.UID == owner.UID {
		return job
	}
	return nil
}

// brakes returns each profile's brake once those nodes are down.
func (s *Simulation) brakes(nodes []*corev1.Node) (brakes []verdict.Brake) {
	for p, profile := range s.Profiles {
		states := slices.Clone(s.states[p])
		for _, node := range nodes {
			if i, found := slices.BinarySearchFunc(states, node.Name, func(n verdict.Node, name string) int { return cmp.Compare(n.Name, name) }); found {
				states[i].Ready, states[i].Since = corev1.ConditionUnknown, s.Now
			}
		}
		brakes = append(brakes, profile.Rules.Brake(states, s.Now))
	}
	return brakes
}

// countLostByBudget counts the healthy pods that each budget loses.
func (s *Simulation) countLostByBudget(nodes []*corev1.Node) map[types.UID]int32 {
	lost := map[types.UID]int32{}
	for _, node := range nodes {
		for _, pod := range s.inventory.pods[node.Name] {
			if podutil.IsPodReady(pod) && pod.DeletionTimestamp == nil {
				for _, budget := range s.inventory.budgets[pod.Namespace].covering(pod) {
					lost[budget.UID]++
				}
			}
		}
	}
	return lost
}

// phases returns how a node looks as it turns silent, is marked down and is tainted.
func (s *Simulation) phases(node *corev1.Node, brakes []verdict.Brake, taintDelays map[string]time.Duration) []phase {
	lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: s.Now}}}
	if actual, _ := s.inventory.lease(node.Name); actual != nil {
		lease.Spec.LeaseDurationSeconds = actual.Spec.LeaseDurationSeconds
	}
	current, marked := phase{from: s.Now, node: node, lease: lease}, s.Now.Add(s.NodeMonitorGrace)
	phases := []phase{current}
	if found := s.foundSilent(node, lease, brakes); !found.IsZero() && found.Before(marked) {
		current.from, current.silence = found, &verdict.Silence{Lease: lease, UnchangedSince: s.Now}
		phases = append(phases, current)
	}
	current.from, current.node = marked, markedDown(node, marked)
	phases = append(phases, current)
	if delay, comes := taintDelays[node.Name]; comes {
		taint := verdict.DownTaint(corev1.ConditionUnknown, corev1.TaintEffectNoExecute)
		taint.TimeAdded = ptr.To(metav1.NewTime(marked.Add(delay)))
		current.from, current.node = taint.TimeAdded.Time, markedDown(node, marked, taint)
		phases = append(phases, current)
	}
	return phases
}

// foundSilent returns when the first profile finds a node silent, or zero. That takes
// silentAfter, the probe, and enough of the other nodes' renewals for the brake.
func (s *Simulation) foundSilent(node *corev1.Node, lease *coordinationv1.Lease, brakes []verdict.Brake) (at time.Time) {
	const probe = time.Second
	period := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 40)) * time.Second / 4
	for i, profile := range s.Profiles {
		b, silent := brakes[i], profile.Rules.SilentAt(verdict.Node{}, verdict.Silence{Lease: lease, UnchangedSince: s.Now})
		if s.SinglePasses || silent.IsZero() || b.Engaged() || b.Down > 1 && 2*b.Down > b.Nodes || !profile.Scope.Nodes.Match(node.Labels) {
			continue
		}
		heard := s.Now.Add(period + period*time.Duration(max(0, b.Nodes-b.Allowed))/time.Duration(max(1, b.Nodes-b.Down)))
		at = times.MinNonZero(at, times.Max(silent.Add(probe), heard))
	}
	return at
}

// planDown returns a plan with no pods for a node that has been marked down and whose Lease has run out.
func (s *Simulation) planDown(last phase, brakes []verdict.Brake) *Node {
	n := &Node{Object: last.node, Time: last.from}
	for i, profile := range s.Profiles {
		if profile.Scope.Nodes.Match(last.node.Labels) {
			n.Views = append(n.Views, View{Profile: profile, Brake: brakes[i], State: profile.Rules.Node(last.node, nil, n.Time)})
		}
	}
	return n
}
