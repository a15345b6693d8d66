package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clienttesting "k8s.io/client-go/testing"

	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/leader"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

var podWrites = []string{evictPod, patchStatus, deletePod, patchFinalizer}

func TestEachWriteFollowsALiveCheckOfItsOwn(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		pod := c.addPod("web", withFinalizer(ourFinalizer))

		c.mustPass()

		c.expect(gone, pod)
		var steps, want []string
		for _, r := range c.sent(append(podWrites, getNode, getLease)...)[1:] { // The first reads the Lease for the plan.
			steps = append(steps, r.kind)
		}
		for _, write := range podWrites {
			want = append(want, getNode, getLease, write)
		}
		if !slices.Equal(steps, want) {
			c.Errorf("the steps were %q", steps)
		}
	})
}

func TestAWriteIsRetriedOnlyIfTheNodeIsStillDown(t *testing.T) {
	failures := map[string]error{"500": apierrors.NewInternalError(errors.New("oops")), "429": apierrors.NewTooManyRequests("later", 2)}
	changes := map[string]func() object{
		"Ready":     func() object { return readyNode("node-0") },
		"held":      func() object { return heldNode("node-0") },
		"renewing":  func() object { return freshLease("node-0") },
		"unchanged": func() object { return downNode("node-0") },
	}
	for _, write := range podWrites {
		for code, failure := range failures {
			for change, changed := range changes {
				t.Run(fmt.Sprint(write, " gets ", code, " and the node is ", change), func(t *testing.T) {
					inCluster(t, func(c *fakeCluster) {
						c.addPod("web", withFinalizer(ourFinalizer))
						c.once(write, func() error {
							c.put(changed())
							return failure
						})

						c.mustPass()

						c.expectSent(write, map[bool]int{true: 2, false: 1}[change == "unchanged"])
					})
				})
			}
		}
	}
}

func TestACheckIsAtMostASecondOldHoweverLongAWriteWaitsForItsTurn(t *testing.T) {
	for _, qps := range []float32{0.5, 5, 200} {
		t.Run(fmt.Sprint(qps, " a second"), func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.limitRate(qps, 1)
				pods := c.addCrowd(3, 10, 4)

				c.mustPass()

				c.expect(gone, pods...)
				checkedAt := map[string]time.Time{}
				for _, r := range c.sent(append(podWrites, getNode)...) {
					if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == r.name }); i < 0 {
						checkedAt[r.name] = r.at
					} else if age := r.at.Sub(checkedAt[pods[i].Spec.NodeName]); age > time.Second {
						c.Errorf("%s of %s followed a check that was %s old", r.kind, r.name, age)
					}
				}
			})
		})
	}
}

func TestALateAnswerToACheckIsNotReliedOn(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		pod := c.addPod("web")
		var leases atomic.Int32
		c.onRequest(func(r request) error {
			// The node has been read by now.
			if r.kind == getLease && leases.Add(1) == 2 {
				c.put(readyNode("node-0"))
				time.Sleep(600 * time.Millisecond)
			}
			return nil
		})

		c.mustPass()

		c.expect(untouched, pod)
	})
}

func TestPodsGoThoughEveryRequestTakesOverASecond(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		pods := c.addCrowd(3, 10, 4)
		c.onRequest(func(r request) error {
			if !slices.Contains(podWrites, r.kind) { // A fake client cannot show that a slow write has left.
				time.Sleep(1500 * time.Millisecond)
			}
			return nil
		})

		c.mustPass()

		c.expect(gone, pods...)
	})
}

func TestANewPodOfTheSameNameIsNotTouched(t *testing.T) {
	// An eviction's own precondition is the Evictor's business, so that pod is replaced before its check.
	for _, step := range []string{"get namespaces", patchStatus, deletePod, patchFinalizer} {
		t.Run("before "+step, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				old := c.addPod("twin", withFinalizer(ourFinalizer))
				var twin *corev1.Pod
				c.once(step, func() error {
					c.remove(old)
					twin = c.addPod("twin", onNode("node-1"), withFinalizer(ourFinalizer))
					return nil
				})

				c.mustPass()

				if current, err := c.podFor("ns", "twin", nil); err != nil || current.ResourceVersion != twin.ResourceVersion {
					c.Errorf("the new pod was changed: %v", err)
				}
			})
		})
	}
}

func TestAStaleCacheAllowsNothing(t *testing.T) {
	const dueIn = time.Minute
	for name, tc := range map[string]struct {
		pod    []podOption
		change func(c *fakeCluster, pod *corev1.Pod)
		want   string
	}{
		"nothing changes":        {nil, func(*fakeCluster, *corev1.Pod) {}, evicted},
		"nothing but time":       {[]podOption{terminating, ofJob, withClaim}, func(*fakeCluster, *corev1.Pod) {}, gone},
		"the node returns":       {nil, func(c *fakeCluster, _ *corev1.Pod) { c.put(readyNode("node-0")) }, untouched},
		"the node is held":       {nil, func(c *fakeCluster, _ *corev1.Pod) { c.put(heldNode("node-0")) }, untouched},
		"the Lease is renewed":   {nil, func(c *fakeCluster, _ *corev1.Pod) { time.Sleep(30 * time.Second); c.put(freshLease("node-0")) }, untouched},
		"the namespace opts out": {[]podOption{terminating}, func(c *fakeCluster, _ *corev1.Pod) { c.put(annotatedNamespace("ns", "false")) }, evicted},
		"the namespace opts out of an eviction with no grace": {[]podOption{withoutGrace}, func(c *fakeCluster, _ *corev1.Pod) { c.put(annotatedNamespace("ns", "false")) }, untouched},
		"the Job starts to wait":                              {[]podOption{terminating, ofJob}, func(c *fakeCluster, _ *corev1.Pod) { c.put(newJob(batchv1.Failed)) }, evicted},
		"the claim turns single-writer":                       {[]podOption{terminating, withClaim}, func(c *fakeCluster, _ *corev1.Pod) { c.put(newClaim("ns", corev1.ReadWriteOnce)) }, evicted},
		"the pod opts out":                                    {[]podOption{terminating}, func(c *fakeCluster, pod *corev1.Pod) { optedOut(pod); c.put(pod) }, evicted},
		"the pod leaves the scope":                            {nil, func(c *fakeCluster, pod *corev1.Pod) { pod.Labels["spare"] = "me"; c.put(pod) }, untouched},
		"the namespace leaves the scope": {nil, func(c *fakeCluster, _ *corev1.Pod) {
			namespace := newNamespace("ns")
			namespace.Labels["spare"] = "me"
			c.put(namespace)
		}, untouched},
		"the brake engages": {nil, func(c *fakeCluster, _ *corev1.Pod) {
			for i := range 6 {
				c.put(downNode(fmt.Sprint("node-", i)))
			}
		}, untouched},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.rules().EvictAfter, c.rules().ForceRemoveAfter = time.Hour+dueIn, time.Hour+dueIn
				unspared := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "spare", Operator: metav1.LabelSelectorOpDoesNotExist}}}
				var err error
				c.options.Plan.Profiles[0].Scope, err = judge.Scope{}.Narrow("", unspared, unspared)
				c.must(err)
				c.put(newJob(batchv1.TerminatingOrFailed), newClaim("ns", corev1.ReadWriteMany), newNamespace("other"))
				pod := c.addPod("web", tc.pod...)
				c.addPod("beside", append(tc.pod, inNamespace("other"))...)
				start := time.Now()
				c.runFor(10 * time.Second)

				c.stalled.Store(true)
				tc.change(c, pod)
				time.Sleep(time.Until(start.Add(dueIn + 2*time.Second)))

				c.expect(tc.want, pod)
			})
		})
	}
}

func TestAStalledWatchOnlyDelaysARemoval(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		pod := c.addPod("web")
		c.stalled.Store(true)

		c.runFor(10 * time.Second)

		c.expect(gone, pod)
	})
}

func TestTheOutOfServiceTaintNeedsEveryPodToBeRemovableNow(t *testing.T) {
	for _, protected := range []bool{false, true} {
		t.Run(fmt.Sprint("a protected pod arrives: ", protected), func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.rules().TaintOutOfService = true
				c.put(fencedNode("node-0"))
				var lists atomic.Int32
				c.onRequest(func(r request) error {
					if r.kind == "list pods" && lists.Add(1) == 2 && protected {
						c.addPod("db", terminating, optedOut)
					}
					return nil
				})

				c.mustPass()

				c.expectSent(patchNode, map[bool]int{true: 0, false: 1}[protected])
				if unsafe := strings.Contains(c.log(), "Not adding the out-of-service taint"); unsafe != protected {
					c.Errorf("the log is:\n%s", c.log())
				}
			})
		})
	}
}

func TestOnlyFencedNodesAreTouchedJustAfterAnOutage(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.put(readyNode("node-0"))
		unfenced, fenced := c.addPod("unfenced", terminating), c.addPod("fenced", terminating, onNode("node-1"))
		c.runFor(time.Minute)

		c.outage(time.Minute, func() { c.put(downNode("node-0"), fencedNode("node-1")) })

		time.Sleep(4 * time.Second)
		c.expect(gone, fenced)
		c.expect(evicted, unfenced)
		time.Sleep(4 * time.Second)
		c.expect(gone, unfenced)
	})
}

func TestALeaderThatWasElectedJustAfterAnOutageWaitsToo(t *testing.T) {
	for afterOutage, want := range map[bool]string{true: untouched, false: gone} {
		inCluster(t, func(c *fakeCluster) {
			pod := c.addPod("web")
			c.options.Plan.AfterOutage = afterOutage

			c.runFor(4 * time.Second)

			c.expect(want, pod)
		})
	}
}

func TestAFailedLookupLeavesItsPod(t *testing.T) {
	for _, lookup := range []string{"list nodes", getLease, "list pods", "get namespaces", "get jobs", "get persistentvolumeclaims", "get pods", getNode} {
		t.Run(lookup, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.put(newJob(batchv1.TerminatingOrFailed), newClaim("ns", corev1.ReadWriteMany))
				pod := c.addPod("web", ofJob, withClaim)
				c.onRequest(forbid(lookup))

				if err := c.pass(); err == nil || !strings.Contains(err.Error(), "forbidden") {
					c.Errorf("the pass ended with %v", err)
				}
				c.expect(untouched, pod)
				c.expectEvent("RecoveryCheckFailed", "kubectl lifeboat check")

				// The long-running controller tries again by itself.
				c.runFor(time.Hour)
				c.onRequest(nil)
				time.Sleep(maxFailureBackoff + 10*time.Second)
				c.expect(gone, pod)
			})
		})
	}
}

func forbid(kinds ...string) func(request) error {
	return func(r request) error {
		if slices.Contains(kinds, r.kind) {
			return apierrors.NewForbidden(podResource.GroupResource(), "", errors.New("not for you"))
		}
		return nil
	}
}

func TestAChangeBetweenThePlanAndItsCheckIsHonoured(t *testing.T) {
	recreated, outOfScope := downNode("node-0"), downNode("node-0")
	recreated.UID, outOfScope.Labels = "another", map[string]string{"spare": "me"}
	for name, tc := range map[string]struct {
		planned, live *corev1.Node
		want          string
	}{
		"nothing changes":                {fencedNode("node-0"), fencedNode("node-0"), gone},
		"the fence comes off":            {fencedNode("node-0"), downNode("node-0"), untouched},
		"only the cloud's fence is left": {fencedNode("node-0"), downNode("node-0", corev1.Taint{Key: cloudTaint}), untouched},
		"another node has its name":      {downNode("node-0"), recreated, untouched},
		"the node leaves the scope":      {downNode("node-0"), outOfScope, untouched},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				var err error
				c.options.Plan.Profiles[0].Scope, err = judge.Scope{}.Narrow("!spare", nil, nil)
				c.must(err)
				c.put(tc.planned)
				pod := c.addPod("web")
				c.once(getNode, func() error {
					c.put(tc.live)
					return nil
				})

				c.mustPass()

				c.expect(tc.want, pod)
			})
		})
	}
}

func TestAnOptOutIsHonouredByARetryAndByThePassAfterACrash(t *testing.T) {
	t.Run("the namespace opts out before a retry", func(t *testing.T) {
		inCluster(t, func(c *fakeCluster) {
			pod := c.addPod("web", terminating)
			c.once(patchStatus, func() error {
				c.put(annotatedNamespace("ns", "false"))
				return errors.New("connection reset")
			})

			c.mustPass()

			c.expect(evicted, pod)
		})
	})
	t.Run("a pod that is marked already opts out", func(t *testing.T) {
		inCluster(t, func(c *fakeCluster) {
			pod := c.addPod("web", terminating)
			c.onRequest(forbid(deletePod))
			if c.pass() == nil {
				c.Fatal("the first pass finished")
			}
			c.once("list resourcequotas", func() error {
				marked, err := c.podFor("ns", "web", nil)
				optedOut(marked)
				c.put(marked)
				return err
			})

			c.mustPass()

			c.expect(failed, pod)
		})
	})
}

func TestAnEvictionWhoseAnswerIsLostCountsAgainstTheLimits(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.options.Limits.Total = new(uint(1))
		first, second := c.addPod("a"), c.addPod("b")
		c.once(evictPod, func() error {
			terminating(first)
			c.put(first)
			return errors.New("connection reset")
		})

		c.mustPass()

		c.expect(gone, first)
		c.expect(untouched, second)
	})
}

func TestPodsGoHoweverUnevenlyTheAPIServerIsSlow(t *testing.T) {
	for name, latency := range map[string]func(r request, n int64) time.Duration{
		"only the Lease is slow": func(r request, _ int64) time.Duration {
			return map[string]time.Duration{getLease: 2 * time.Second}[r.kind]
		},
		"only the node is slow": func(r request, _ int64) time.Duration {
			return map[string]time.Duration{getNode: 2 * time.Second}[r.kind]
		},
		"latency varies": func(_ request, n int64) time.Duration { return time.Duration(300+n*n*617%1700) * time.Millisecond },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				pod := c.addPod("web")
				var requests, nodeAt, leaseAt atomic.Int64
				c.onRequest(func(r request) error {
					if slices.Contains(podWrites, r.kind) {
						if age := time.Since(time.Unix(0, min(nodeAt.Load(), leaseAt.Load()))); age > time.Second {
							c.Errorf("%s followed an answer that was %s old", r.kind, age)
						}
						return nil
					}
					time.Sleep(latency(r, requests.Add(1)))
					if answeredAt := map[string]*atomic.Int64{getNode: &nodeAt, getLease: &leaseAt}[r.kind]; answeredAt != nil {
						answeredAt.Store(time.Now().UnixNano())
					}
					return nil
				})

				c.mustPass()

				c.expect(gone, pod)
			})
		})
	}
}

func TestAPodThatOptsOutAfterItWasMarkedFailedIsNotDeleted(t *testing.T) {
	for want, change := range map[string]podOption{failed: optedOut, gone: withFinalizer(ourFinalizer)} {
		inCluster(t, func(c *fakeCluster) {
			pod := c.addPod("web")
			c.once(deletePod, func() error {
				marked, err := c.podFor("ns", "web", nil)
				change(marked)
				c.put(marked)
				return err
			})

			c.mustPass()

			c.expect(want, pod)
		})
	}
}

func TestEvictionsThatMayHaveTakenEffectCountAgainstTheLimits(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.options.Limits.Total = new(uint(1))
		first, second := c.addPod("a", withoutGrace), c.addPod("b", withoutGrace)
		c.once(evictPod, func() error {
			c.remove(first)
			return errors.New("connection reset")
		})

		c.mustPass()

		c.expect(untouched, second)
		c.expectEvent("ForceRemoved", "node-0")
	})
}

func TestAConflictOverABudgetIsNotTakenForANewPod(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		pod := c.addPod("web")
		c.once(evictPod, func() error {
			return apierrors.NewConflict(podResource.GroupResource(), "budget", errors.New("changed"))
		})

		c.mustPass()

		c.expect(gone, pod)
	})
}

func TestASinglePassSeesTheBrakeEngageWithinASecond(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.limitRate(50, 1)
		c.rules().MaxNotReadyNodes = intstr.FromInt32(6)
		c.addCrowd(5, 20, 1, terminating)
		var engagedAt time.Time
		c.once(patchStatus, func() error {
			c.put(downNode("node-1"))
			engagedAt = time.Now()
			return nil
		})

		c.mustPass()

		writes := c.sent(podWrites...)
		if late := writes[len(writes)-1].at.Sub(engagedAt); late > 1500*time.Millisecond {
			c.Errorf("it wrote %s after the brake had engaged", late)
		}
	})
}

func TestAnOutageThatLeavesTheWatchesOpenIsWaitedOutToo(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.runFor(time.Minute)
		back := time.Now().Add(25 * time.Second)
		c.onRequest(func(request) error {
			wait := min(time.Until(back), 3*time.Second)
			if time.Sleep(wait); wait == 3*time.Second {
				return context.DeadlineExceeded
			}
			return nil
		})
		pod := c.addPod("web")

		time.Sleep(2 * time.Minute)

		c.expect(gone, pod)
		if waited := c.sent(evictPod)[0].at.Sub(back); waited < 5*time.Second {
			c.Errorf("it wrote %s after the outage", waited)
		}
	})
}

// The guard is on the client's connections, and is tested with the command's clients.
func TestWorkGoesOnOnceTheLeadersLeaseIsRenewedAgain(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.onRequest(func(request) error { return leader.ErrLeaseLost })
		pod := c.addPod("web")

		c.runFor(10 * time.Second)
		c.expect(untouched, pod)

		c.onRequest(nil)
		time.Sleep(time.Minute)
		c.expect(gone, pod)
	})
}

// cloudFencedNode has a fence taint with no time, which only its place among the taints shows to be newer than the Lease.
func (c *fakeCluster) cloudFencedNode() {
	lease := freshLease("node-0")
	lease.Spec.RenewTime.Time = time.Now().Add(-time.Hour)
	c.put(lease, downNode("node-0", corev1.Taint{Key: cloudTaint}))
}

func TestARuleAgainstOneChangeToANodeDoesNotStopTheOthers(t *testing.T) {
	for refused, left := range map[string]string{corev1.TaintNodeOutOfService: verdict.FenceRecordAnnotation, verdict.FenceRecordAnnotation: corev1.TaintNodeOutOfService} {
		t.Run(refused, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.rules().TaintOutOfService = true
				c.cloudFencedNode()
				c.client.PrependReactor("patch", "nodes", func(action clienttesting.Action) (bool, runtime.Object, error) {
					return strings.Contains(string(action.(clienttesting.PatchAction).GetPatch()), refused), nil, deniedByPolicy("picky")
				})

				c.mustPass()

				node := c.node("node-0")
				if has := fmt.Sprint(node.Annotations, node.Spec.Taints); !strings.Contains(has, left) || strings.Contains(has, refused) {
					c.Errorf("the node has %s", has)
				}
			})
		})
	}
}

func TestAFenceTaintIsDatedBeforeThePatchMovesIt(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		// The cloud's taint is not the last, so it may be an old one. Taking the silent taint off makes it the last.
		c.cloudFencedNode()
		node := c.node("node-0")
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: verdict.SilentTaint})
		c.put(node)
		pod := c.addPod("db-0", ofStatefulSet, terminating)

		c.runFor(time.Minute)

		c.expectSilentTaint("node-0", false)
		c.expect(evicted, pod)
	})
}

func TestAFenceThatComesOffLeavesItsPodsToTheBrake(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.rules().MaxNotReadyNodes = intstr.FromInt32(0)
		c.put(downNode("node-0", corev1.Taint{Key: cloudTaint}))
		pod := c.addPod("web")
		c.once(getNode, func() error {
			c.put(downNode("node-0"))
			return nil
		})

		c.mustPass()

		c.expect(untouched, pod)
	})
}

func TestTheSilentTaintFollowsALiveCountOfTheBrake(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withKubelets()
		// From the outage on, only a list shows that most nodes are down.
		var outage atomic.Bool
		c.client.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
			list := &corev1.NodeList{Items: []corev1.Node{*readyNode("node-0")}}
			for i := 1; i < 10; i++ {
				list.Items = append(list.Items, *downNode(nodeName(i)))
			}
			return outage.Load(), list, nil
		})
		c.runFor(time.Minute)

		outage.Store(true)
		k.set(poweredOff, 0, 1)
		time.Sleep(foundWithin)

		c.expectSent(patchNode, 0)
		if len(c.sent(getNode)) == 0 {
			c.Error("the taint was never checked")
		}
	})
}

func TestAChangeWhileTheLiveCheckIsBlockedIsHonoured(t *testing.T) {
	const slow = 2800 * time.Millisecond
	massFailure := func(c *fakeCluster) {
		for i := range 10 {
			c.put(downNode(nodeName(i)))
		}
	}
	optOut := func(c *fakeCluster) { c.put(annotatedNamespace("ns", "false")) }
	for name, tc := range map[string]struct {
		change func(*fakeCluster)
		// The change comes that long after the first read of the node has begun, which takes firstRead.
		after, firstRead time.Duration
		want             string
	}{
		"nothing changes":                                      {func(*fakeCluster) {}, 0, slow, gone},
		"all nodes go down during the first read":              {massFailure, time.Second, slow, untouched},
		"all nodes go down during the last read":               {massFailure, 8 * time.Second, slow, untouched},
		"the namespace opts out during a read that is retried": {optOut, 0, 2 * slow, untouched},
	} {
		for _, longRunning := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", long-running: ", longRunning), func(t *testing.T) {
				inCluster(t, func(c *fakeCluster) {
					pod := c.addPod("web", withoutGrace)
					var reads atomic.Int32
					c.onRequest(func(r request) error {
						switch {
						case r.kind == getNode && reads.Add(1) == 1:
							time.AfterFunc(tc.after, func() { tc.change(c) })
							time.Sleep(tc.firstRead)
						case r.kind == getNode || r.kind == getLease && reads.Load() > 0:
							time.Sleep(slow)
						}
						return nil
					})

					if longRunning {
						c.runFor(time.Minute)
					} else {
						c.mustPass()
					}

					c.expect(tc.want, pod)
				})
			})
		}
	}
}

func TestAPodGoesThoughEachOfItsManyLookupsIsAsSlowAsARequestMayBe(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		job := newJob(batchv1.TerminatingOrFailed)
		job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "CronJob", Name: "nightly", Controller: new(true)}}
		c.put(job, &batchv1.CronJob{ObjectMeta: named("ns", "nightly")}, newClaim("ns", corev1.ReadWriteMany))
		pod := c.addPod("web", ofJob, withClaim, withoutGrace)
		c.onRequest(func(r request) error {
			if !slices.Contains(podWrites, r.kind) {
				time.Sleep(2900 * time.Millisecond)
			}
			return nil
		})

		c.mustPass()

		c.expect(gone, pod)
	})
}
