package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/metrics/testutil"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

var start = time.Unix(2e9, 0)

func resources(milliCPU int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceRequestsCPU: *resource.NewMilliQuantity(milliCPU, resource.DecimalSI), corev1.ResourcePods: resource.MustParse("1")}
}

// countsAfterLosses returns the counts of a scheduler that knows of that many owners' losses, in pods of that many sizes.
func countsAfterLosses(owners, sizes int) Counts {
	q := &v1alpha1.SchedulingQuota{Spec: v1alpha1.SchedulingQuotaSpec{Hard: resources(1)}}
	for i := range owners {
		q.Status.Reservations = append(q.Status.Reservations, v1alpha1.Reservation{
			Owner:      v1alpha1.Owner{Kind: "ReplicaSet", Name: fmt.Sprintf("service-%010d", i), UID: types.UID(fmt.Sprintf("%036d", i))},
			UsedBefore: resources(int64(1 + i%sizes)), Since: metav1.NewTime(start),
		})
	}
	return takeOver(q)
}

func takeOver(q *v1alpha1.SchedulingQuota) Counts {
	l := ledger.New(start)
	l.SetQuota(q)
	return Counts{Totals: l.Totals("")[0]}
}

func TestASuccessorHasEveryReservationThatFitsInAStatus(t *testing.T) {
	for name, test := range map[string]struct {
		owners, sizes int
		fits          bool
	}{
		"20,000 owners of a few sizes": {20_000, 10, true},
		"5,000 owners that all differ": {5_000, 5_000, true},
		"more than can be stored":      {8_000, 8_000, false},
	} {
		t.Run(name, func(t *testing.T) {
			before := countsAfterLosses(test.owners, test.sizes)
			q := &v1alpha1.SchedulingQuota{Spec: before.Quota.Spec, Status: before.Status()}

			omitted := trimReservations(&q.Status)

			if encoded, err := json.Marshal(q.Status); err != nil || len(encoded) > maxStatusBytes {
				t.Errorf("the status has %d bytes: %v", len(encoded), err)
			}
			after := takeOver(q)
			if kept := int(after.Reserved.Pods().Value()); kept+omitted != test.owners || equality.Semantic.DeepEqual(after.Reserved, before.Reserved) != test.fits {
				t.Errorf("%v was reserved, and now %v, with %d owners omitted", before.Reserved, after.Reserved, omitted)
			}
		})
	}
}

func TestAnOwnerThatIsKnownOnlyByItsUIDIsCountedButNotNamed(t *testing.T) {
	q := &v1alpha1.SchedulingQuota{Spec: v1alpha1.SchedulingQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}}}
	q.Status.Reservations = []v1alpha1.Reservation{{Owner: v1alpha1.Owner{Kind: "Job", Name: "named", UID: "1"}, UsedBefore: resources(1), Since: metav1.NewTime(start)}}
	q.Status.MoreReservations = []v1alpha1.ReservationGroup{{Owners: []types.UID{"2"}, UsedBefore: resources(1), Since: metav1.NewTime(start)}}
	l := ledger.New(start)
	l.SetQuota(q)

	message := ledger.Message(l.Check(&ledger.Request{Pod: &corev1.Pod{}}))
	if strings.Count(message, " until ") != 1 || !strings.Contains(message, "for Job named until") || !strings.HasSuffix(message, "room is reserved for 1 more") {
		t.Errorf("got %q", message)
	}
	if status := takeOver(q).Status(); len(status.Reservations) != 1 || len(status.MoreReservations) != 1 {
		t.Errorf("got %+v and %+v", status.Reservations, status.MoreReservations)
	}
}

func TestTheStatusListsOnlyTheFirstDiscountedPods(t *testing.T) {
	counts := Counts{Totals: ledger.Totals{Quota: &v1alpha1.SchedulingQuota{}, DiscountedPods: make([]v1alpha1.DiscountedPod, 101)}}
	if status := counts.Status(); len(status.DiscountedPods) != 100 || status.DiscountedPodCount != 101 {
		t.Errorf("it lists %d of %d", len(status.DiscountedPods), status.DiscountedPodCount)
	}
}

// oneQuota is a Source for the collector.
type oneQuota struct {
	Source
	counts Counts
}

func (oneQuota) Namespaces() []string     { return []string{"team"} }
func (oneQuota) CountSilent() int         { return 2 }
func (q oneQuota) Counts(string) []Counts { return []Counts{q.counts} }

func TestTheMetricsHaveEveryLimitedResourceInItsBaseUnit(t *testing.T) {
	cpu := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceRequestsCPU: resource.MustParse(amount)}
	}
	q := &v1alpha1.SchedulingQuota{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Spec: v1alpha1.SchedulingQuotaSpec{Hard: cpu("4")}}
	source := oneQuota{counts: Counts{Waiting: 3, Totals: ledger.Totals{Quota: q, Used: cpu("1500m"), Discounted: cpu("1")}}}
	const want = `
# HELP lifeboat_quota_discounted [ALPHA] What the terminating pods use that a SchedulingQuota does not charge.
# TYPE lifeboat_quota_discounted gauge
lifeboat_quota_discounted{namespace="team",quota="q",resource="requests.cpu"} 1
# HELP lifeboat_quota_limit [ALPHA] A SchedulingQuota's limit, in the resource's base unit.
# TYPE lifeboat_quota_limit gauge
lifeboat_quota_limit{namespace="team",quota="q",resource="requests.cpu"} 4
# HELP lifeboat_quota_reserved [ALPHA] What a SchedulingQuota keeps for controllers that have lost pods with a node.
# TYPE lifeboat_quota_reserved gauge
lifeboat_quota_reserved{namespace="team",quota="q",resource="requests.cpu"} 0
# HELP lifeboat_quota_used [ALPHA] What counts against a SchedulingQuota's limit.
# TYPE lifeboat_quota_used gauge
lifeboat_quota_used{namespace="team",quota="q",resource="requests.cpu"} 1.5
# HELP lifeboat_quota_waiting_pods [ALPHA] Pods that a SchedulingQuota keeps Pending.
# TYPE lifeboat_quota_waiting_pods gauge
lifeboat_quota_waiting_pods{namespace="team",quota="q"} 3
# HELP lifeboat_silent_nodes [ALPHA] Nodes that are still Ready but have not renewed their Lease for silentAfter.
# TYPE lifeboat_silent_nodes gauge
lifeboat_silent_nodes 2
`
	if err := testutil.CustomCollectAndCompare(&collector{source: source}, strings.NewReader(want)); err != nil {
		t.Error(err)
	}
}
