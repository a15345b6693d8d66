package quota

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// model is a cluster in plain numbers. It recounts from nothing, with none of
// the ledger's code, and feeds the cache through the scheduler's own handlers. It
// also knows by itself which pods are waiting, and which of them are to be woken.
type model struct {
	*testing.T
	r      *rand.Rand
	clock  *clocktesting.FakeClock
	serial int

	nodes  map[string]bool // whether it is down
	silent map[string]bool
	pods   map[string]*modelPod
	quotas map[string]modelQuota

	cache                  *Cache
	onPod, onNode, onQuota cache.ResourceEventHandler
	// nextReview is when the requeue loop's timer fires.
	nextReview time.Time

	bindings, refusals, wakeups int
}

type modelPod struct {
	namespace, name, uid string
	node, assumedOn      string
	cpu                  int64
	bounded              bool
	deadline             time.Time
	reserved             *Request
	priority             int32
	created              time.Time
	// refusedBy names the quotas that refused the pod, for as long as it is waiting.
	refusedBy []string
	// wokenAt is when the waiting pod was woken, unless it has been checked since.
	wokenAt time.Time
}

func (p *modelPod) isWaiting() bool { return len(p.refusedBy) > 0 }

func (p *modelPod) setRefusedBy(quotas []string) { p.refusedBy, p.wokenAt = quotas, time.Time{} }

type modelQuota struct {
	namespace, name string
	generation      int64
	cpu, pods       int64
	mode            v1alpha1.Discount
	onlyBounded     bool
}

func (p *modelPod) object() *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: p.name, UID: types.UID(p.uid), Generation: p.cpu, CreationTimestamp: metav1.NewTime(p.created)},
		Spec: corev1.PodSpec{NodeName: p.node, Priority: ptr.To(p.priority), Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(p.cpu, resource.DecimalSI)},
		}}}},
	}
	if p.bounded {
		pod.Spec.ActiveDeadlineSeconds = ptr.To[int64](60)
	}
	if !p.deadline.IsZero() {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: p.deadline}, ptr.To[int64](1)
	}
	return pod
}

func (q modelQuota) object() *v1alpha1.SchedulingQuota {
	object := &v1alpha1.SchedulingQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: q.namespace, Name: q.name, Generation: q.generation},
		Spec: v1alpha1.SchedulingQuotaSpec{Discount: q.mode, Hard: corev1.ResourceList{
			corev1.ResourceRequestsCPU: *resource.NewMilliQuantity(q.cpu, resource.DecimalSI),
			corev1.ResourcePods:        *resource.NewQuantity(q.pods, resource.DecimalSI),
		}},
	}
	if q.onlyBounded {
		object.Spec.Scopes = []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}
	}
	return object
}

func nodeObject(name string, down bool) *corev1.Node {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionUnknown, false: corev1.ConditionTrue}[down]
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}}}
}

func (q modelQuota) covers(p *modelPod) bool {
	return p.namespace == q.namespace && (p.bounded || !q.onlyBounded)
}

type sums struct{ cpu, pods, discountedCPU, discountedPods int64 }

func (m *model) recount(q modelQuota) (s sums) {
	for _, p := range m.pods {
		if !q.covers(p) || p.node+p.assumedOn == "" {
			continue
		}
		down, exists := m.nodes[p.node]
		stranded := down || !exists || m.silent[p.node] || !m.clock.Now().Before(p.deadline)
		if !p.deadline.IsZero() && (q.mode == v1alpha1.DiscountAllTerminating || q.mode == v1alpha1.DiscountStranded && stranded) {
			s.discountedCPU, s.discountedPods = s.discountedCPU+p.cpu, s.discountedPods+1
		} else {
			s.cpu, s.pods = s.cpu+p.cpu, s.pods+1
		}
	}
	return s
}

// refusing names the quotas that a pod does not fit, if the pods ahead of it are charged too.
func (m *model) refusing(p *modelPod, ahead ...*modelPod) (names []string) {
	for _, q := range m.quotas {
		s := m.recount(q)
		for _, other := range ahead {
			if q.covers(other) {
				s.cpu, s.pods = s.cpu+other.cpu, s.pods+1
			}
		}
		if q.covers(p) && (s.cpu+p.cpu > q.cpu || s.pods+1 > q.pods) {
			names = append(names, q.name)
		}
	}
	return names
}

func (m *model) fits(p *modelPod) bool { return len(m.refusing(p)) == 0 }

func (m *model) name(prefix string, n int) string { return fmt.Sprint(prefix, m.r.IntN(n)) }

// restart starts a new cache, and lists the cluster into it in any order.
func (m *model) restart() {
	m.cache, m.silent = NewCache(m.clock), map[string]bool{}
	m.onPod, m.onNode, m.onQuota = m.cache.handlers()
	m.nextReview = m.clock.Now()
	var events []func()
	for _, key := range slices.Sorted(maps.Keys(m.pods)) {
		m.pods[key].assumedOn = ""
		m.pods[key].setRefusedBy(nil)
		events = append(events, func() { m.onPod.OnAdd(m.pods[key].object(), true) })
	}
	for _, name := range slices.Sorted(maps.Keys(m.nodes)) {
		events = append(events, func() { m.onNode.OnAdd(nodeObject(name, m.nodes[name]), true) })
	}
	for _, key := range slices.Sorted(maps.Keys(m.quotas)) {
		events = append(events, func() { m.onQuota.OnAdd(m.quotas[key].object(), true) })
	}
	for _, i := range m.r.Perm(len(events)) {
		events[i]()
	}
}

func (m *model) deliverDelete(handler cache.ResourceEventHandler, object metav1.Object) {
	if m.r.IntN(2) == 0 {
		handler.OnDelete(cache.DeletedFinalStateUnknown{Obj: object})
	} else {
		handler.OnDelete(object)
	}
}

func (m *model) changeNode() {
	switch name := m.name("node", 3); m.r.IntN(4) {
	case 0:
		delete(m.nodes, name)
		m.deliverDelete(m.onNode, nodeObject(name, false))
	case 1:
		m.silent[name] = !m.silent[name]
		m.cache.SetSilent(name, m.silent[name])
	default:
		m.nodes[name] = m.r.IntN(3) == 0
		m.onNode.OnAdd(nodeObject(name, m.nodes[name]), false)
	}
}

func (m *model) changeQuota() {
	m.serial++
	q := modelQuota{
		namespace: m.name("ns", 2), name: m.name("quota", 2), generation: int64(m.serial), cpu: 500 * m.r.Int64N(12), pods: m.r.Int64N(8), onlyBounded: m.r.IntN(3) == 0,
		mode: []v1alpha1.Discount{v1alpha1.DiscountStranded, v1alpha1.DiscountStranded, v1alpha1.DiscountAllTerminating, v1alpha1.DiscountNone}[m.r.IntN(4)],
	}
	if key := q.namespace + q.name; m.r.IntN(5) == 0 {
		delete(m.quotas, key)
		m.deliverDelete(m.onQuota, q.object())
	} else {
		m.quotas[key] = q
		m.onQuota.OnAdd(q.object(), false)
	}
}

func (m *model) changePod() {
	m.serial++
	fresh := &modelPod{namespace: m.name("ns", 2), name: m.name("pod", 6), uid: fmt.Sprint(m.serial), cpu: 250 * (1 + m.r.Int64N(6))}
	fresh.priority, fresh.created = m.r.Int32N(2), m.clock.Now()
	key := fresh.namespace + fresh.name
	p := m.pods[key]
	if p == nil {
		m.pods[key] = fresh
		m.onPod.OnAdd(fresh.object(), false)
		return
	}
	old := p.object()
	switch step := m.r.IntN(12); {
	case step == 0:
		delete(m.pods, key)
		m.deliverDelete(m.onPod, old)
		m.unreserve(p) // The Unreserve that follows a binding to a deleted pod.
		return
	case step == 1: // A relist shows another pod under the name.
		m.pods[key] = fresh
	case p.assumedOn != "" && step < 5:
		p.assumedOn = ""
		m.unreserve(p)
	case p.assumedOn != "" && step < 10:
		p.node, p.assumedOn = p.assumedOn, ""
	case p.assumedOn != "": // An update that does not yet show the binding.
	case p.node == "" && step == 2: // Another scheduler.
		p.node = m.name("node", 3)
		p.setRefusedBy(nil)
	case p.node == "" && step == 3:
		p.cpu = fresh.cpu
	case p.node == "" && (step == 4 && p.isWaiting() || !p.deadline.IsZero()): // A finalizer keeps the deleted pod.
		p.deadline = m.clock.Now()
		p.setRefusedBy(nil)
	case p.node == "":
		m.schedule(p)
	case step < 5:
		p.cpu = fresh.cpu
	case step == 5:
		p.bounded = true
	case step == 6:
		m.unreserve(p) // A late Unreserve must not release a bound pod.
	default:
		p.deadline = m.clock.Now().Add(time.Duration(m.r.IntN(20)) * time.Second)
	}
	m.onPod.OnUpdate(old, m.pods[key].object())
}

func (m *model) unreserve(p *modelPod) {
	if p.reserved != nil {
		m.cache.Forget(p.reserved)
	}
}

// schedule lets the cluster change between PreFilter and Reserve.
func (m *model) schedule(p *modelPod) {
	seen, refusals := m.cache.Check(p.object())
	p.setRefusedBy(m.refusing(p))
	if len(refusals) == 0 != m.fits(p) {
		m.Fatalf("PreFilter says %v of %+v", refusals, p)
	}
	if len(refusals) > 0 {
		m.refusals++
		return
	}
	[]func(){m.changeNode, m.changeQuota, func() {}}[m.r.IntN(3)]()
	node, fits := m.name("node", 3), m.fits(p)
	p.setRefusedBy(m.refusing(p))
	if refusals = m.cache.Reserve(seen.Request, node); len(refusals) == 0 != fits {
		m.Fatalf("Reserve says %v of %+v", refusals, p)
	}
	if fits {
		p.assumedOn, p.reserved = node, seen.Request
		m.bindings++
	}
}

func (m *model) compare() {
	quotas := 0
	for _, namespace := range m.cache.namespaces() {
		for _, s := range m.cache.totals(namespace) {
			quotas++
			cpu, discountedCPU := s.Used[corev1.ResourceRequestsCPU], s.Discounted[corev1.ResourceRequestsCPU]
			got := sums{cpu.MilliValue(), s.Used.Pods().Value(), discountedCPU.MilliValue(), int64(len(s.DiscountedPods))}
			if want := m.recount(m.quotas[namespace+s.Quota.Name]); got != want {
				m.Fatalf("quota %s/%s has %+v, and a recount %+v", namespace, s.Quota.Name, got, want)
			}
			if want := m.countWaiting(namespace, s.Quota.Name); s.waiting != want {
				m.Fatalf("quota %s/%s keeps %d pods waiting, want %d", namespace, s.Quota.Name, s.waiting, want)
			}
		}
	}
	if quotas != len(m.quotas) {
		m.Fatalf("the cache has %d quotas, want %d", quotas, len(m.quotas))
	}
	for _, p := range m.pods {
		if got := m.cache.IsWaiting(p.object()); got != p.isWaiting() {
			m.Fatalf("IsWaiting says %t of %+v", got, p)
		}
	}
}

func (m *model) countWaiting(namespace, quota string) (n int32) {
	for _, p := range m.pods {
		if p.namespace == namespace && slices.Contains(p.refusedBy, quota) {
			n++
		}
	}
	return n
}

// toWake returns the waiting pods that fit together and have not been woken yet.
func (m *model) toWake() (pods []*modelPod) {
	var ahead []*modelPod
	for _, p := range slices.SortedFunc(maps.Values(m.pods), func(a, b *modelPod) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(b.priority, a.priority), a.created.Compare(b.created), cmp.Compare(a.name, b.name))
	}) {
		if p.isWaiting() && len(m.refusing(p, ahead...)) == 0 {
			if ahead = append(ahead, p); p.wokenAt.IsZero() {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

// review takes one step of the requeue loop, and checks whom it wakes and when it will look again.
func (m *model) review() []*modelPod {
	now := m.clock.Now()
	for _, p := range m.pods {
		if !p.wokenAt.IsZero() && now.Sub(p.wokenAt) >= wakeTimeout {
			p.setRefusedBy(nil)
		}
	}
	want := m.toWake()
	_, got, next := m.cache.review()
	if !slices.EqualFunc(got, want, func(pod *corev1.Pod, p *modelPod) bool { return string(pod.UID) == p.uid }) {
		m.Fatalf("the %d pods that were woken are not the %d that fit, in order", len(got), len(want))
	}
	for _, p := range want {
		p.wokenAt = now
		m.wakeups++
	}
	m.nextReview = next
	for _, p := range m.pods {
		for _, due := range []time.Time{p.deadline, p.wokenAt.Add(wakeTimeout)} {
			if due.After(now) && due.Before(m.nextReview) {
				m.Fatalf("the requeue loop sleeps until %s, which is too long for %+v", m.nextReview, p)
			}
		}
	}
	return want
}

// reviewIsDue reports whether the requeue loop has been signalled, or its timer has fired.
func (m *model) reviewIsDue() bool {
	select {
	case <-m.cache.dirty:
		return true
	default:
		return !m.clock.Now().Before(m.nextReview)
	}
}

// wakeAll runs the requeue loop until it is idle. After that no waiting pod may fit.
func (m *model) wakeAll() {
	woken := func(p *modelPod) bool { return !p.wokenAt.IsZero() }
	for {
		due := m.reviewIsDue()
		if !due && !slices.ContainsFunc(slices.Collect(maps.Values(m.pods)), woken) {
			break
		}
		if due {
			for _, p := range m.review() {
				if m.r.IntN(4) > 0 { // Otherwise another plugin refuses the pod first.
					m.schedule(p)
				}
			}
		} else {
			m.clock.Step(wakeTimeout / 2)
		}
		m.compare()
	}
	for _, p := range m.pods {
		if p.isWaiting() && m.fits(p) {
			m.Fatalf("%+v fits, and nothing will wake it", p)
		}
	}
}

func TestTheCacheEqualsARecountAndNoBindingExceedsAQuota(t *testing.T) {
	const histories, steps = 300, 200
	var bindings, refusals, wakeups int
	for seed := range uint64(histories) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				T: t, r: rand.New(rand.NewPCG(seed, 2)), clock: clocktesting.NewFakeClock(time.Unix(2e9, 0)),
				nodes: map[string]bool{}, pods: map[string]*modelPod{}, quotas: map[string]modelQuota{},
			}
			m.restart()
			for range steps {
				switch step := m.r.IntN(50); {
				case step == 0:
					m.restart()
				case step < 5:
					m.changeQuota()
				case step < 10:
					m.changeNode()
				case step < 15:
					m.clock.Step(time.Duration(m.r.IntN(8)) * time.Second)
				case step < 20:
					m.wakeAll()
				default:
					m.changePod()
				}
				m.compare()
			}
			bindings, refusals, wakeups = bindings+m.bindings, refusals+m.refusals, wakeups+m.wakeups
		})
	}
	if bindings < histories || refusals < histories || wakeups < histories/2 {
		t.Errorf("%d bindings, %d refusals and %d wakeups are too few to show anything", bindings, refusals, wakeups)
	}
}
