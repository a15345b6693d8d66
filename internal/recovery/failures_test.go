package recovery

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientevents "k8s.io/client-go/tools/events"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

func deniedByPolicy(name string) error {
	return apierrors.NewForbidden(podResource.GroupResource(), "", fmt.Errorf("ValidatingAdmissionPolicy '%[1]s' with binding '%[1]s' denied request: no", name))
}

var (
	errThrottled      = apierrors.NewTooManyRequests("the server has received too many requests", 1)
	errWebhookTimeout = apierrors.NewInternalError(errors.New(`failed calling webhook "guard.example.com": failed to call webhook: context deadline exceeded`))
)

// answer has the requests of one kind fail.
func answer(kind string, err error) func(request) error {
	return func(r request) error {
		if r.kind == kind {
			return err
		}
		return nil
	}
}

func (c *fakeCluster) expectLogged(part string) {
	c.Helper()
	if !strings.Contains(c.log(), part) {
		c.Errorf("the log lacks %q:\n%s", part, c.log())
	}
}

func TestARuleThatRefusesTheSilentTaintIsNamed(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withKubelets(), c.addPod("worker")
		c.onRequest(answer(patchNode, deniedByPolicy("no-taints")))
		c.runFor(time.Minute)

		k.set(poweredOff, 0, 1)
		time.Sleep(foundWithin)

		c.expect(untouched, pod)
		c.expectEvent("NodeUpdateBlocked", "add the taint lifeboat.dev/silent")
		c.expectEvent("NodeUpdateBlocked", "no-taints")
		c.expectLogged("no-taints")
	})
}

func TestASinglePassNamesTheRuleThatKeepsATaintOn(t *testing.T) {
	for _, key := range []string{verdict.SilentTaint, verdict.FencedTaint} {
		inCluster(t, func(c *fakeCluster) {
			node := readyNode("node-0")
			node.Spec.Taints = []corev1.Taint{{Key: key, TimeAdded: new(metav1.Now())}}
			c.put(node, freshLease("node-0"))
			c.onRequest(answer(patchNode, deniedByPolicy("keep-taints")))

			c.mustPass()

			c.expectEvent("NodeUpdateBlocked", "keep-taints")
			c.expectLogged("keep-taints")
		})
	}
}

func TestEachRuleThatRefusesAStepOfOnePodIsNamed(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		pod, rules := c.addPod("web"), map[string]string{evictPod: "no-evictions", patchStatus: "no-status", deletePod: "no-deletes"}
		c.runFor(0)

		for _, step := range []string{evictPod, patchStatus, deletePod} {
			c.onRequest(answer(step, deniedByPolicy(rules[step])))
			time.Sleep(maxRefusalBackoff + time.Second)

			if !slices.ContainsFunc(c.events("EvictionBlocked"), func(message string) bool { return strings.Contains(message, rules[step]) }) {
				c.Errorf("no Event names %s: %q", rules[step], c.events("EvictionBlocked"))
			}
			c.expectLogged(rules[step])
		}
		c.expect(failed, pod)
	})
}

func TestAFailureThatGoesOnGetsAnEventThatNamesItsCause(t *testing.T) {
	for name, tc := range map[string]struct {
		request string
		err     error
		want    string
	}{
		"a webhook never answers":   {deletePod, errWebhookTimeout, "admission webhook guard.example.com"},
		"a write is throttled":      {evictPod, errThrottled, "throttling"},
		"a live check is throttled": {getNode, errThrottled, "throttling"},
		"a lookup is throttled":     {"get namespaces", errThrottled, "throttling"},
		"the pods cannot be listed": {"list pods", errThrottled, "throttling"},
		"a write gets no answer":    {patchStatus, context.DeadlineExceeded, "did not answer"},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.addPod("web")
				c.onRequest(answer(tc.request, tc.err))

				c.runFor(25 * time.Second)
				if early := c.events("RecoveryDelayed"); len(early) > 0 {
					c.Errorf("a failure that might yet pass got an Event: %q", early)
				}
				time.Sleep(10 * time.Second)
				c.expectEvent("RecoveryDelayed", tc.want)

				time.Sleep(9 * time.Minute)
				c.expectEvent("RecoveryDelayed", tc.want)
				time.Sleep(2 * time.Minute)
				if repeated := c.events("RecoveryDelayed"); len(repeated) != 2 {
					c.Errorf("after eleven minutes the Events are %q", repeated)
				}
				c.expectLogged(tc.want)
			})
		})
		t.Run(name+" in a single pass", func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.addPod("web")
				c.onRequest(answer(tc.request, tc.err))

				if c.pass() == nil {
					c.Error("the pass finished")
				}

				c.expectEvent("RecoveryDelayed", tc.want)
			})
		})
	}
}

func TestThrottlingGetsOneEventForEachNodeAndNotForEachPod(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.addCrowd(2, 20, 1)
		c.onRequest(answer(evictPod, errThrottled))

		c.runFor(time.Minute)

		if events := c.events("RecoveryDelayed"); len(events) != 2 {
			c.Errorf("there are %d Events", len(events))
		}
	})
}

func TestTheDeschedulerSaysThatItCannotListTheNodes(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.onRequest(answer("list nodes", errThrottled))

		c.runFor(40 * time.Second)

		c.expectEvent("RecoveryDelayed", "throttling")
	})
}

func TestASinglePassSaysThatItsListOfTheNodesIsThrottled(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.onRequest(answer("list nodes", errThrottled))

		if c.pass() == nil {
			c.Error("the pass finished")
		}

		c.expectEvent("RecoveryDelayed", "throttling")
	})
}

func TestAWatchOfTheLeasesThatCannotBeOpenedIsNamed(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("leases"), "", errors.New("not for you"))
	for reason, err := range map[string]error{"RecoveryDelayed": errThrottled, "RecoveryCheckFailed": forbidden} {
		inCluster(t, func(c *fakeCluster) {
			c.withKubelets()
			c.onRequest(answer("list leases", err))

			c.runFor(time.Minute)

			c.expectEvent(reason, "no node is found silent")
			c.expectLogged("no node is found silent")
		})
	}
}

func TestOnePodWhoseWritesAreSlowIsNotBlamedOnTheRequestLimit(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		pod := c.addPod("web", terminating)
		c.once(patchStatus, func() error {
			time.Sleep(40 * time.Second)
			return nil
		})

		c.runFor(time.Minute)

		c.expect(gone, pod)
		c.expectEvent("RecoveryDelayed", "are slow. Look at the API server")
	})
}

func TestARefusalsEventIsSoonWrittenAgainOnceItHasExpired(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.addPod("web")
		c.onRequest(answer(evictPod, deniedByPolicy("keep")))
		c.runFor(time.Minute)

		c.remove(&corev1.Event{ObjectMeta: named("ns", c.sent("create events")[0].name)})
		time.Sleep(5 * time.Minute)

		c.expectEvent("EvictionBlocked", "keep")
	})
}

func TestABacklogOfWarningsDoesNotHoldUpAShutdown(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.limitRate(2, 1)
		c.addCrowd(1, 60, 1, ofStatefulSet, terminating)
		c.runFor(10 * time.Second)
		start := time.Now()

		c.shutDown()

		if took := time.Since(start); took > 2*time.Second || len(c.events("ForceRemovalHeld")) == 0 {
			c.Errorf("it took %s, with %d Events written", took, len(c.events("ForceRemovalHeld")))
		}
	})
}

func TestPodsThatWaitLongForTheRequestLimitAreReportedWhileTheyWait(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.limitRate(5, 1)
		pods := c.addCrowd(5, 20, 1)

		c.runFor(40 * time.Second)

		c.expectEvent("RecoveryDelayed", "--client-connection-qps")
		c.expectLogged("--client-connection-qps")
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return c.stateOf(pod) != gone }) {
			c.Error("no pod is waiting any more")
		}
	})
}

func TestAPodThatHoldsDataIsNeverOfferedASecondCopy(t *testing.T) {
	for name, tc := range map[string]struct {
		pod         []podOption
		mode        verdict.Mode
		says        string
		offersOptIn bool
	}{
		"a StatefulSet's":           {[]podOption{ofStatefulSet}, verdict.Replaceable, "node-0: it needs a fence", false},
		"one that writes a claim":   {[]podOption{withClaim}, verdict.Replaceable, "node-0: it needs a fence", false},
		"one that has opted out":    {[]podOption{ofStatefulSet, optedOut}, verdict.Replaceable, "kubectl lifeboat fence node-0", false},
		"one under forceRemove off": {[]podOption{ofStatefulSet}, verdict.Never, "kubectl lifeboat fence node-0", false},
		"an operator's worker":      {[]podOption{ownedBy("ray.io/v1", "RayCluster")}, verdict.Replaceable, "node-0: it needs a fence", true},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.rules().ForceRemove = tc.mode
				c.put(newClaim("ns", corev1.ReadWriteOnce))
				c.addPod("db-0", tc.pod...)

				c.mustPass()

				c.expectEvent("ForceRemovalHeld", tc.says)
				message := strings.Join(c.events("ForceRemovalHeld"), "")
				if offers := strings.Contains(message, "force-remove=true") || strings.Contains(message, "replaceableOwners"); offers != tc.offersOptIn {
					c.Errorf("the Event says: %s", message)
				}
			})
		})
	}
}

// slowWebhook holds each eviction for 30 s, and is then named by the API server.
type slowWebhook struct{ Evictor }

func (slowWebhook) Evict(ctx context.Context, _ *corev1.Pod, _ string, _ clientevents.EventRecorder) error {
	httptrace.ContextClientTrace(ctx).WroteHeaders()
	if !apicall.Sleep(ctx, 30*time.Second) {
		return ctx.Err()
	}
	return errWebhookTimeout
}

func TestAWebhookThatOutlastsTheTimeoutOfAWriteIsNamedAllTheSame(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.options.Evictor = slowWebhook{}
		c.addPod("web")

		c.runFor(time.Minute)

		if events := strings.Join(c.events("RecoveryDelayed"), "\n"); !strings.Contains(events, "admission webhook guard.example.com") {
			c.Errorf("the Events say: %s", events)
		}
	})
}

func TestASinglePassThatStallsOnAWriteSaysSoInAnEvent(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.options.Evictor = slowWebhook{}
		c.addPod("web")
		ctx, cancel := context.WithTimeoutCause(c.ctx, apicall.StallTimeout, apicall.ErrStalled)
		defer cancel()

		if err := Pass(ctx, c.options); !errors.Is(err, apicall.ErrStalled) {
			c.Errorf("the pass ended with %v", err)
		}

		c.expectEvent("RecoveryDelayed", "admission webhooks")
	})
}
