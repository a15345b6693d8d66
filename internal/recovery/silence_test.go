package recovery

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

// foundWithin is from a node's failure until its pods are gone at the latest: all other nodes have been heard from by then.
const foundWithin = 23 * time.Second

func (k *kubelets) addPodOnEachNode() (pods []*corev1.Pod) {
	for i := range 10 {
		pods = append(pods, k.addPod(nodeName(i), onNode(nodeName(i))))
	}
	return pods
}

func TestASilentNodeIsTaintedAndThenLosesOnlyWhatMayBeRemoved(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withKubelets()
		c.put(newClaim("ns", corev1.ReadWriteOnce), newBudget("budgeted", 0))
		worker := c.addPod("worker")
		others := []*corev1.Pod{c.addPod("db", ofStatefulSet), c.addPod("writer", withClaim), c.addPod("precious", optedOut)}
		budgeted := c.addPod("budgeted")
		c.runFor(time.Minute)
		c.expectSent("list pods", 0)

		k.set(poweredOff, 0, 1)
		time.Sleep(foundWithin)

		c.expect(gone, worker)
		c.expect(untouched, append(others, budgeted)...)
		if first := c.sent(append(podWrites, patchNode)...)[0]; first.kind != patchNode {
			c.Errorf("%s came before the taint", first.kind)
		}
		c.expectEvent("NodeSilent", verdict.SilentTaint)
		c.expectEvent("ForceRemoved", "node node-0 is silent")
		c.expectEvent("EvictionBlocked", "silent node node-0")
		if noise := slices.Concat(c.events("ForceRemovalHeld"), c.events("BrakeEngaged")); len(noise) > 0 {
			c.Errorf("there are Events that call for a person: %q", noise)
		}

		time.Sleep(25 * time.Second)
		c.markUnknown("node-0")
		time.Sleep(time.Second)
		c.expectSilentTaint("node-0", false)
		c.expect(evicted, others...)
	})
}

func TestOnlyAProfileWhoseSilentAfterHasRunOutActs(t *testing.T) {
	for after, want := range map[time.Duration][2]string{0: {untouched, untouched}, 30 * time.Second: {untouched, gone}} {
		inCluster(t, func(c *fakeCluster) {
			k, slow := c.withKubelets(), newProfile("slow")
			slow.Rules.SilentAfter, slow.Rules.SkipTaintWait = after, true
			quick := c.options.Plan.Profiles[0]
			var err error
			quick.Scope, err = quick.Scope.Narrow("", nil, &metav1.LabelSelector{MatchLabels: map[string]string{"app": "worker"}})
			c.must(err)
			c.options.Plan.Profiles = append(c.options.Plan.Profiles, slow)
			worker, other := c.addPod("worker"), c.addPod("other")
			c.runFor(time.Minute + time.Second)

			k.set(poweredOff, 0, 1)
			time.Sleep(foundWithin)
			c.expect(gone, worker)
			c.expect(want[0], other)
			time.Sleep(10 * time.Second)
			c.expect(want[1], other)
		})
	}
}

func TestAMachineThatAnswersIsLeftUntilItStops(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.runFor(time.Minute)

		k.set(kubeletAway, 0, 1)
		time.Sleep(35 * time.Second)
		c.expect(untouched, pod)
		c.expectSent(patchNode, 0)

		k.set(poweredOff, 0, 1)
		time.Sleep(7 * time.Second)
		c.expect(gone, pod)
	})
}

func TestTheFirstNodeOfAMassFailureDoesNotLookAlone(t *testing.T) {
	for lost, want := range map[int]string{5: gone, 6: untouched, 10: untouched} {
		for offset := range 10 {
			t.Run(fmt.Sprint(lost, " nodes at second ", offset), func(t *testing.T) {
				inCluster(t, func(c *fakeCluster) {
					k := c.withKubelets()
					pods := k.addPodOnEachNode()
					c.runFor(time.Minute + time.Duration(offset)*time.Second + time.Millisecond)

					k.set(poweredOff, 0, lost)
					time.Sleep(foundWithin)
					c.expect(want, pods[:lost]...)

					// Kubernetes marks them one by one, and nothing waits for its taint.
					time.Sleep(25 * time.Second)
					for i := range lost {
						c.markUnknown(nodeName(i))
						time.Sleep(time.Second)
					}
					c.expect(want, pods[:lost]...)
					c.expect(untouched, pods[lost:]...)
				})
			})
		}
	}
}

func TestTheLastNodeBackFromAnOutageIsNotSilent(t *testing.T) {
	for cooldown, want := range map[time.Duration]string{2 * time.Minute: untouched, 0: gone} {
		inCluster(t, func(c *fakeCluster) {
			k, pod := c.withKubelets(), c.addPod("worker")
			c.rules().Cooldown = cooldown
			c.runFor(time.Minute)

			k.set(poweredOff, 0, 10)
			c.outage(30*time.Second, func() {})
			k.set(working, 1, 10)
			time.Sleep(time.Minute)

			c.expect(want, pod)
		})
	}
}

func TestAStalledWatchMakesNoNodeSilentAndIsReplaced(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withKubelets()
		pods := k.addPodOnEachNode()
		c.runFor(time.Minute)

		c.stalled.Store(true)
		time.Sleep(time.Minute)

		c.expect(untouched, pods...)
		c.expectSent(patchNode, 0)
		if lists := len(c.sent("list leases")); lists < 2 {
			c.Errorf("the Leases were listed %d times", lists)
		}
	})
}

func TestANodeThatReturnsBetweenAnyTwoStepsKeepsTheRestAndLosesTheTaint(t *testing.T) {
	for step, want := range map[string]string{getNode: untouched, patchNode: untouched, evictPod: evicted, patchStatus: failed} {
		t.Run(step, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				k, pod := c.withKubelets(), c.addPod("worker")
				c.rules().MaxNotReadyNodes = intstr.FromString("100%") // The brake would hide a fault of the live check.
				c.runFor(time.Minute)
				c.once(step, func() error {
					c.stalled.Store(true) // Only the live check can show the return.
					k.repair(0)
					return nil
				})

				k.set(poweredOff, 0, 1)
				for len(c.sent(step)) == 0 {
					time.Sleep(100 * time.Millisecond)
				}
				time.Sleep(2 * time.Second)
				c.expect(want, pod)

				c.stalled.Store(false)
				time.Sleep(renewalPeriod + time.Second)
				c.expect(want, pod)
				c.expectSilentTaint("node-0", false)
			})
		})
	}
}

func TestNoPodIsEvictedFromASilentNodeThatCannotBeTainted(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.onRequest(func(r request) error {
			if r.kind == patchNode {
				return apierrors.NewForbidden(corev1.Resource("nodes"), r.name, errors.New("not yours"))
			}
			return nil
		})
		c.runFor(time.Minute)

		k.set(poweredOff, 0, 1)
		time.Sleep(foundWithin)

		c.expect(untouched, pod)
		c.expectEvent("RecoveryCheckFailed", "not yours")
		c.expectSent("get pods", 0)
	})
}

func TestASinglePassFindsNoNodeSilentAndTakesALeftoverTaintOff(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withKubelets()
		pods := k.addPodOnEachNode()
		k.set(poweredOff, 0, 1)
		time.Sleep(30 * time.Second)
		for _, name := range []string{"node-0", "node-1"} {
			node := c.node(name)
			node.Spec.Taints = []corev1.Taint{{Key: verdict.SilentTaint, TimeAdded: new(metav1.Now())}}
			c.put(node)
		}

		c.mustPass()

		c.expect(untouched, pods...)
		c.expectSilentTaint("node-0", true)
		c.expectSilentTaint("node-1", false)
	})
}

func TestAPodThatWaitsLongForKubernetesTaintIsToldItMayNeverCome(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.put(readyNode("node-0"))
		pod := c.addPod("web")
		c.runFor(time.Second)

		c.markUnknown("node-0")
		if time.Sleep(5 * time.Second); len(c.events("WaitingForTaint")) > 0 {
			c.Error("a usual wait got an Event")
		}
		time.Sleep(10 * time.Second)

		c.expect(untouched, pod)
		c.expectEvent("WaitingForTaint", "may never come. To evict without it, set waitForTaint: false")
	})
}

// In each history machines fail and return, watches stall and requests fail. Kubernetes never calls a node down.
func TestNoFalseAlarmInAnyHistoryAndEverySilentNodeIsFoundInTheEnd(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				k, r := c.withKubelets(), rand.New(rand.NewPCG(seed, 2))
				pods := k.addPodOnEachNode()
				// Nodes 0 and 1 lose power, 2 and 3 only their kubelet. The others fail only all together.
				check := func(request request) error {
					k.mu.Lock()
					defer k.mu.Unlock()
					if !slices.Contains(podWrites, request.kind) {
						return nil
					}
					// The live check may be a second old, and the renewal before it is then the one that counts.
					if quiet := request.at.Sub(k.renewedAt[request.name]); quiet > time.Second && quiet < silentAfter || request.name > "node-1" {
						c.Errorf("%s of %s came %s after a renewal", request.kind, request.name, quiet)
					}
					return nil
				}
				c.onRequest(check)
				c.runFor(0)

				for range 30 {
					time.Sleep(time.Duration(r.IntN(12_000)) * time.Millisecond)
					switch node, length := r.IntN(4), time.Duration(r.IntN(40_000))*time.Millisecond; r.IntN(10) {
					case 0:
						c.stalled.Store(true)
						time.Sleep(length)
						c.stalled.Store(false)
					case 1:
						c.outage(length, func() {})
						c.onRequest(check)
					case 2:
						k.set(poweredOff, 4, 10)
						time.Sleep(length)
						k.set(working, 4, 10)
					case 3, 4, 5:
						k.repair(node)
					default:
						k.set(map[bool]machine{true: poweredOff, false: kubeletAway}[node < 2], node, node+1)
					}
				}
				k.set(poweredOff, 0, 1)
				k.set(working, 1, 4)
				c.outage(0, func() {}) // A stalled watch has lost its events, and must end.
				time.Sleep(4 * time.Minute)

				c.expect(gone, pods[0])
				c.expect(untouched, pods[2:]...)
				for i := range 10 {
					c.expectSilentTaint(nodeName(i), i == 0)
				}
			})
		})
	}
}

func TestANodeThatHasLongBeenDownIsServedBeforeOneThatHasJustTurnedSilent(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withKubelets()
		c.limitRate(10, 1)
		c.runFor(time.Minute)
		k.set(poweredOff, 0, 1)
		worker, backlog := c.addPod("worker"), c.addCrowd(10, 10, 1)

		// The taint does not wait for the backlog, or new pods would go on coming to the node.
		time.Sleep(foundWithin)
		c.expectSilentTaint("node-0", true)
		if len(c.sent(deletePod)) > len(backlog)*3/4 {
			c.Fatal("there is no backlog")
		}
		time.Sleep(2 * time.Minute)

		c.expect(gone, append(backlog, worker)...)
		if deletes := c.sent(deletePod); deletes[len(deletes)-1].name != worker.Name {
			c.Errorf("the silent node's pod was number %d to go", 1+slices.IndexFunc(deletes, func(r request) bool { return r.name == worker.Name }))
		}
	})
}
