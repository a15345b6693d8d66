package recovery

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
)

const (
	watchQuotas = "watch resourcequotas"
	createEvent = "create events"
)

// removalCall is one API call of a removal.
type removalCall struct {
	name, kind string
	// skip is how many requests of that kind are let through first.
	skip int32
}

var (
	lookupsBeforeEviction = []removalCall{
		{"list nodes", "list nodes", 0},
		{"get lease", getLease, 0},
		{"list pods", "list pods", 0},
		{"get namespace", "get namespaces", 0},
		{"get job", "get jobs", 0},
		{"get claim", "get persistentvolumeclaims", 0},
		{"get pod", "get pods", 0},
		{"recheck node", getNode, 0},
		{"recheck lease", getLease, 1},
	}
	callsFromEviction = []removalCall{
		{"evict", evictPod, 0},
		{"list quotas", "list resourcequotas", 0},
		{"patch status", patchStatus, 0},
		{"watch quotas", watchQuotas, 0},
		{"delete", deletePod, 0},
		{"patch finalizers", patchFinalizer, 0},
		{"create event", createEvent, 0},
	}
)

// faultTrial has a pod whose removal takes every call, beside two that must stay.
type faultTrial struct {
	*fakeCluster
	doomed    *corev1.Pod
	protected []*corev1.Pod
}

func newFaultTrial(c *fakeCluster) faultTrial {
	c.put(newJob(batchv1.TerminatingOrFailed), newClaim("ns", corev1.ReadWriteMany), newQuota(3, 3))
	return faultTrial{
		fakeCluster: c,
		doomed:      c.addPod("doomed", ofJob, withClaim, withFinalizer(ourFinalizer)),
		protected:   []*corev1.Pod{c.addPod("exclusive", ofStatefulSet, terminating), c.addPod("out", optedOut, terminating)},
	}
}

// finish checks that the next pass completes the work, and that nothing protected was ever touched.
func (t faultTrial) finish() {
	t.Helper()
	t.onRequest(nil)
	t.mustPass()
	t.expect(gone, t.doomed)
	t.expect(evicted, t.protected...)
	for _, r := range t.sent(podWrites...) {
		if r.name != t.doomed.Name {
			t.Errorf("it sent %s for pod %s", r.kind, r.name)
		}
	}
}

// timeOut takes as long as the caller would wait, since a fake client ignores its context.
func timeOut(r request) error {
	if slices.Contains(podWrites, r.kind) || r.kind == createEvent {
		time.Sleep(15 * time.Second)
	} else {
		time.Sleep(3 * time.Second)
	}
	return context.DeadlineExceeded
}

func TestEveryFaultAtEveryCallLeavesTheWorkForTheNextPass(t *testing.T) {
	faults := map[string]func(request) error{
		"time-out":           timeOut,
		"403":                func(r request) error { return forbid(r.kind)(r) },
		"429":                func(request) error { return apierrors.NewTooManyRequests("later", 0) },
		"500":                func(request) error { return apierrors.NewInternalError(errors.New("oops")) },
		"dropped connection": func(request) error { return errors.New("connection reset") },
	}
	for name, fault := range faults {
		for _, call := range slices.Concat(lookupsBeforeEviction, callsFromEviction) {
			t.Run(name+" at "+call.name, func(t *testing.T) {
				inCluster(t, func(c *fakeCluster) {
					trial := newFaultTrial(c)
					var seen atomic.Int32
					c.onRequest(func(r request) error {
						if r.kind == call.kind && seen.Add(1) > call.skip {
							return fault(r)
						}
						return nil
					})

					err := c.pass()

					if seen.Load() <= call.skip {
						c.Fatal("the call was never made")
					}
					// The wait for the quota is bounded anyway, so to sit it out is to finish.
					if finishes := call.kind == watchQuotas && name != "403"; (err == nil) != finishes {
						c.Errorf("the pass ended with %v", err)
					}
					if warnings, want := c.events("RecoveryCheckFailed"), name == "403" && call.kind != createEvent; len(warnings) > 0 != want {
						c.Errorf("the Events RecoveryCheckFailed are %q, want any: %t", warnings, want)
					}
					if writes := c.sent(podWrites...); len(writes) > 0 && slices.Contains(lookupsBeforeEviction, call) {
						c.Errorf("after a failed lookup it sent %v", writes)
					}
					trial.finish()
				})
			})
		}
	}
}

func TestALostAnswerToAnyStepIsMadeUpForInTheSamePass(t *testing.T) {
	for _, call := range []removalCall{
		{"recheck lease", getLease, 1},
		{"evict", evictPod, 0},
		{"patch status", patchStatus, 0},
		{"watch quotas", watchQuotas, 0},
		{"delete", deletePod, 0},
		{"patch finalizers", patchFinalizer, 0},
	} {
		t.Run(call.name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				trial := newFaultTrial(c)
				var seen atomic.Int32
				c.loseAnswers(func(kind string) bool { return kind == call.kind && seen.Add(1) == call.skip+1 })

				c.mustPass()

				if seen.Load() <= call.skip {
					c.Fatal("the call was never made")
				}
				c.expect(gone, trial.doomed)
				trial.finish()
			})
		})
	}
}

// loseAnswers has the chosen requests take effect, and then fail.
func (c *fakeCluster) loseAnswers(chosen func(kind string) bool) {
	lost := errors.New("connection reset")
	isChosen := func(action clienttesting.Action) bool {
		return chosen(action.GetVerb() + " " + path.Join(action.GetResource().Resource, action.GetSubresource()))
	}
	c.client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if !isChosen(action) {
			return false, nil, nil
		}
		_, _, err := c.react(action)
		c.must(err)
		return true, nil, lost
	})
	c.client.PrependWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		return isChosen(action), nil, lost
	})
}

func TestNoWriteFollowsAFailedOneOnceTheNodeHasChanged(t *testing.T) {
	failures := map[string]error{"500": apierrors.NewInternalError(errors.New("oops")), "429": apierrors.NewTooManyRequests("later", 1)}
	changes := map[string]func(string) *corev1.Node{"turns Ready": readyNode, "is held": heldNode, "stays down": nil}
	for _, write := range []string{evictPod, patchStatus, deletePod} {
		for code, failure := range failures {
			for change, changed := range changes {
				t.Run(write+" gets a "+code+" and the node "+change, func(t *testing.T) {
					inCluster(t, func(c *fakeCluster) {
						pod := c.addPod("web")
						c.once(write, func() error {
							if changed != nil {
								c.put(changed("node-0"))
							}
							return failure
						})

						c.mustPass()

						writes := c.sent(podWrites...)
						first := slices.IndexFunc(writes, func(r request) bool { return r.kind == write })
						switch {
						case first < 0:
							c.Fatal("the write was never made")
						case changed == nil:
							c.expectSent(write, 2)
							c.expect(gone, pod)
						case len(writes) > first+1:
							c.Errorf("after the node had changed, it sent %v", writes[first+1:])
						}
					})
				})
			}
		}
	}
}
