package cluster

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"
)

// liveTest is a Batch on a fake client, whose requests each take as long as latency says.
type liveTest struct {
	*testing.T
	client  *fake.Clientset
	batch   *Batch
	node    *corev1.Node
	latency map[string]time.Duration
}

func withBatch(t *testing.T, test func(l *liveTest)) {
	synctest.Test(t, func(t *testing.T) {
		l := &liveTest{T: t, node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}, latency: map[string]time.Duration{}}
		l.client = fake.NewSimpleClientset(l.node, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns"}})
		l.client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			// The fake client serves one request at a time, and a slow one must not block the others.
			l.client.Unlock()
			defer l.client.Lock()
			time.Sleep(max(time.Millisecond, l.latency[action.GetResource().Resource]))
			return false, nil, nil
		})
		l.batch = NewLive(API{Client: l.client}, clock.RealClock{}).NewBatch(t.Context())
		test(l)
	})
}

func (l *liveTest) reader(pod types.UID, dueAt time.Time) *LiveReader {
	return l.batch.Reader(Task{Node: l.node, UID: pod, DueAt: dueAt})
}

// confirm makes a check that asks for the node and then a namespace, and expects those resources to be read, in that order.
func (l *liveTest) confirm(r *LiveReader, want ...string) (validFor time.Duration) {
	l.Helper()
	l.client.ClearActions()
	validFor, err := r.Confirm(func() {
		r.Node()
		_, _ = r.Namespace("ns")
	})
	var got []string
	for _, action := range l.client.Actions() {
		got = append(got, action.GetResource().Resource)
	}
	if err != nil || !slices.Equal(got, want) {
		l.Errorf("it read %q and ended with %v, want %q", got, err, want)
	}
	return validFor
}

func succeed() error { return nil }

func TestTheNodeIsReadLastAndBoundsHowLongACheckIsValid(t *testing.T) {
	withBatch(t, func(l *liveTest) {
		l.latency["namespaces"], l.latency["leases"] = 2*time.Second, 299*time.Millisecond

		validFor := l.confirm(l.reader("a", time.Now()), "namespaces", "nodes", "leases")

		if validFor != 700*time.Millisecond {
			l.Errorf("a reading that began 300 ms ago is valid for %s", validFor)
		}
	})
}

func TestWhichReadingsATaskMayUse(t *testing.T) {
	all, node := []string{"namespaces", "nodes", "leases"}, []string{"nodes", "leases"}
	for name, tc := range map[string]struct {
		// next follows the check of pod a, which was due at start, and returns the reader of the next check.
		next func(l *liveTest, a *LiveReader, start time.Time) *LiveReader
		want []string
	}{
		"another pod's, if it was due by then": {func(l *liveTest, _ *LiveReader, start time.Time) *LiveReader { return l.reader("b", start) }, nil},
		"none from before it was due":          {func(l *liveTest, _ *LiveReader, _ time.Time) *LiveReader { return l.reader("b", time.Now()) }, node},
		"none from before its last write": {func(_ *liveTest, a *LiveReader, _ time.Time) *LiveReader {
			_ = a.Write(succeed)
			return a
		}, node},
		"none from before another task's write to its pod": {func(l *liveTest, a *LiveReader, start time.Time) *LiveReader {
			_ = a.Write(succeed)
			return l.reader("a", start)
		}, node},
		"not even a lookup from before a write that failed": {func(_ *liveTest, a *LiveReader, _ time.Time) *LiveReader {
			_ = a.Write(func() error { return errors.New("connection reset") })
			return a
		}, all},
		"none of the node that leaves no time to send": {func(_ *liveTest, a *LiveReader, _ time.Time) *LiveReader {
			time.Sleep(nodeMaxAge - sendMargin)
			return a
		}, node},
		"no lookup that has expired": {func(_ *liveTest, a *LiveReader, _ time.Time) *LiveReader {
			time.Sleep(lookupMaxAge)
			return a
		}, all},
	} {
		t.Run(name, func(t *testing.T) {
			withBatch(t, func(l *liveTest) {
				start := time.Now()
				a := l.reader("a", start)
				l.confirm(a, all...)

				l.confirm(tc.next(l, a, start), tc.want...)
			})
		})
	}
}

func TestWritesThatEndOneAfterAnotherShareTheNextReading(t *testing.T) {
	withBatch(t, func(l *liveTest) {
		start := time.Now()
		l.confirm(l.reader("first", start), "namespaces", "nodes", "leases")
		l.client.ClearActions()

		var tasks sync.WaitGroup
		for i, pod := range []types.UID{"a", "b", "c"} {
			tasks.Go(func() {
				r := l.reader(pod, start)
				_ = r.Write(func() error { time.Sleep(time.Duration(1+i) * 50 * time.Millisecond); return nil })
				_, _ = r.Confirm(func() { r.Node() })
			})
		}
		tasks.Wait()

		if reads := len(l.client.Actions()); reads != 2 {
			l.Errorf("the node and its Lease took %d reads", reads)
		}
	})
}

func TestACheckEndsWithTheFailureOfARead(t *testing.T) {
	withBatch(t, func(l *liveTest) {
		l.client.PrependReactor("get", "namespaces", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(corev1.Resource("namespaces"), "ns", errors.New("not for you"))
		})
		r := l.reader("a", time.Now())

		_, err := r.Confirm(func() { _, _ = r.Namespace("ns") })

		if !apierrors.IsForbidden(err) {
			l.Errorf("it ended with %v", err)
		}
	})
}

func TestACheckWhoseReadingsNeverLastGivesUp(t *testing.T) {
	withBatch(t, func(l *liveTest) {
		var shared Shared[int]
		r := l.reader("a", time.Now())

		_, err := r.Confirm(func() { _, _ = shared.Get(r, func() (int, time.Time, error) { return 0, time.Now(), nil }) })

		if !errors.Is(err, errTooSlow) {
			l.Errorf("it ended with %v", err)
		}
	})
}
