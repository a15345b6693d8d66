package terminatingquota

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
)

const (
	nominationPoll = 250 * time.Millisecond
	// nominationGrace is how long a nominee stays charged with no victim left to
	// wait for. It is longer than the scheduler's default back-off.
	nominationGrace = 15 * time.Second
)

// lastCycle is what the next cycle needs to find the pods that a cycle has nominated.
// No extension point runs after a preemption that has succeeded.
type lastCycle struct {
	// gang is the state that the pods of one gang's cycle share, or nil.
	gang fwk.PodGroupCycleState
	// unreserved are the pods that fitted their quotas and were not reserved.
	unreserved []*ledger.Request
}

func (c *lastCycle) remove(pod *corev1.Pod) {
	c.unreserved = slices.DeleteFunc(c.unreserved, func(request *ledger.Request) bool { return request.Pod.UID == pod.UID })
}

// chargeNominees charges the pods of the last cycle that have preempted others and
// wait for them to go. Otherwise every pod of a burst would preempt for room
// that only one of them can have.
func (p *plugin) chargeNominees(state fwk.CycleState, nodes []fwk.NodeInfo) {
	gang := state.GetPodGroupSchedulingCycle()
	if gang != nil && gang == p.last.gang {
		return
	}
	unreserved := p.last.unreserved
	if p.last = (lastCycle{gang: gang}); len(unreserved) == 0 {
		return
	}
	nominatedTo := map[types.UID]string{}
	for _, node := range nodes {
		for _, nominee := range p.nominator.NominatedPodsForNode(node.Node().Name) {
			nominatedTo[nominee.GetPod().UID] = node.Node().Name
		}
	}
	for _, request := range unreserved {
		if node, found := nominatedTo[request.Pod.UID]; found {
			p.cache.Nominate(request, node)
			p.dropIfGone(request.Pod)
			go p.forgetAfterNomination(request, node)
		}
	}
}

// forgetAfterNomination ends a nominee's charge when its nomination ends. No event
// tells of that, and the pod may never reach this plugin again: another can refuse it
// first, or keep it out of the queue for good while it stays nominated.
func (p *plugin) forgetAfterNomination(request *ledger.Request, node string) {
	isOurs := func(nominee fwk.PodInfo) bool { return nominee.GetPod().UID == request.Pod.UID }
	lastVictim := time.Now()
	_ = wait.PollUntilContextCancel(p.lifetime, nominationPoll, false, func(context.Context) (bool, error) {
		if p.cache.HasVictims(node) {
			lastVictim = time.Now()
		}
		nominated := slices.ContainsFunc(p.nominator.NominatedPodsForNode(node), isOurs)
		return !nominated || !p.cache.IsAssumed(request) || time.Since(lastVictim) > nominationGrace, nil
	})
	p.cache.Forget(request)
}
