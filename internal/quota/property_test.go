package quota

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/quota/waiting"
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
	// histories has, by the same key as quotas, what a recount cannot tell.
	histories map[string]*history

	cache                  *Cache
	onPod, onNode, onQuota cache.ResourceEventHandler
	// nextReview is when the requeue loop's timer fires.
	nextReview time.Time

	counts
}

// counts show that the histories reach the states that they are meant to test.
type counts struct{ bindings, refusals, wakeups, nominations, losses, keptOut int }

type modelPod struct {
	namespace, name, uid string
	node, assumedOn      string
	owner                string
	nominated            bool
	generation           int64
	cpu                  int64
	bounded              bool
	deadline             time.Time
	reserved             *ledger.Request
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
	reserveFor      time.Duration
}

func (q modelQuota) key() string { return q.namespace + q.name }

func (p *modelPod) object() *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: p.name, UID: types.UID(p.uid), Generation: p.generation, CreationTimestamp: metav1.NewTime(p.created)},
		Spec: corev1.PodSpec{NodeName: p.node, Priority: ptr.To(p.priority), Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(p.cpu, resource.DecimalSI)},
		}}}},
	}
	if p.owner != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: p.owner, UID: types.UID(p.owner), Controller: ptr.To(true)}}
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
		Spec: v1alpha1.SchedulingQuotaSpec{Discount: q.mode, ReserveFor: &metav1.Duration{Duration: q.reserveFor}, Hard: corev1.ResourceList{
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

// amount is CPU in millicores, and a number of pods.
type amount [2]int64

func (a amount) plus(b amount) amount   { return amount{a[0] + b[0], a[1] + b[1]} }
func (a amount) beyond(b amount) amount { return amount{max(0, a[0]-b[0]), max(0, a[1]-b[1])} }

func amountOf(list corev1.ResourceList) amount {
	cpu := list[corev1.ResourceRequestsCPU]
	return amount{cpu.MilliValue(), list.Pods().Value()}
}

func (p *modelPod) amount() amount { return amount{p.cpu, 1} }

func (m *model) isLost(node string) bool {
	down, exists := m.nodes[node]
	return down || !exists || m.silent[node]
}

// sort returns the pods that a quota charges, and those that it discounts.
func (m *model) sort(q modelQuota) (charged, discounted []*modelPod) {
	for _, p := range m.pods {
		stranded := m.isLost(p.node) || !m.clock.Now().Before(p.deadline)
		switch {
		case !q.covers(p) || p.node+p.assumedOn == "":
		case !p.deadline.IsZero() && (q.mode == v1alpha1.DiscountAllTerminating || q.mode == v1alpha1.DiscountStranded && stranded):
			discounted = append(discounted, p)
		default:
			charged = append(charged, p)
		}
	}
	return charged, discounted
}

func total(pods []*modelPod) (sum amount) {
	for _, p := range pods {
		sum = sum.plus(p.amount())
	}
	return sum
}

// refusing names the quotas that a pod does not fit, if the pods ahead of it are charged too.
func (m *model) refusing(p *modelPod, ahead ...*modelPod) (names []string) {
	for _, q := range m.quotas {
		charged, _ := m.sort(q)
		charged = slices.DeleteFunc(append(charged, ahead...), func(other *modelPod) bool { return other == p || !q.covers(other) })
		all, own := m.reserved(q, charged, p.owner)
		for i, limit := range (amount{q.cpu, q.pods}) {
			taken := total(charged)[i] + p.amount()[i]
			if q.covers(p) && (taken > limit || p.amount()[i] > own[i] && taken+all[i]-own[i] > limit) {
				if names = append(names, q.name); taken <= limit {
					m.keptOut++
				}
				break
			}
		}
	}
	return names
}

func (m *model) fits(p *modelPod) bool { return len(m.refusing(p)) == 0 }

func (m *model) name(prefix string, n int) string { return fmt.Sprint(prefix, m.r.IntN(n)) }

// restart starts a new cache, and lists the cluster into it in any order. The old one may have written status.
func (m *model) restart() {
	objects := map[string]*v1alpha1.SchedulingQuota{}
	for key, q := range m.quotas {
		objects[key] = q.object()
	}
	written := m.cache != nil && m.r.IntN(2) == 0
	if written {
		for _, namespace := range m.cache.Namespaces() {
			for _, totals := range m.cache.Counts(namespace) {
				objects[namespace+totals.Quota.Name].Status = totals.Status()
			}
		}
	}
	m.cache, m.silent = NewCache(m.clock), map[string]bool{}
	m.onPod, m.onNode, m.onQuota = m.cache.handlers()
	m.nextReview = m.clock.Now()
	var events []func()
	for _, key := range slices.Sorted(maps.Keys(m.pods)) {
		m.pods[key].assumedOn, m.pods[key].nominated = "", false
		m.pods[key].setRefusedBy(nil)
		events = append(events, func() { m.onPod.OnAdd(m.pods[key].object(), true) })
	}
	for _, name := range slices.Sorted(maps.Keys(m.nodes)) {
		events = append(events, func() { m.onNode.OnAdd(nodeObject(name, m.nodes[name]), true) })
	}
	for _, key := range slices.Sorted(maps.Keys(m.quotas)) {
		events = append(events, func() { m.onQuota.OnAdd(objects[key], true) })
	}
	for _, i := range m.r.Perm(len(events)) {
		events[i]()
	}
	m.cache.startReserving()
	m.cache.startLeading()
	for _, q := range m.quotas {
		m.takeOver(q, written)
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
	m.noteLosses()
}

func (m *model) changeQuota() {
	m.serial++
	q := modelQuota{
		namespace: m.name("ns", 2), name: m.name("quota", 2), generation: int64(m.serial), cpu: 500 * m.r.Int64N(12), pods: m.r.Int64N(8), onlyBounded: m.r.IntN(3) == 0,
		reserveFor: time.Duration(m.r.IntN(4)) * 10 * time.Second,
		mode:       []v1alpha1.Discount{v1alpha1.DiscountStranded, v1alpha1.DiscountStranded, v1alpha1.DiscountAllTerminating, v1alpha1.DiscountNone}[m.r.IntN(4)],
	}
	if key := q.key(); m.r.IntN(5) == 0 {
		delete(m.quotas, key)
		delete(m.histories, key)
		m.deliverDelete(m.onQuota, q.object())
	} else {
		m.changeSpec(m.quotas[key], q)
		m.quotas[key] = q
		m.onQuota.OnAdd(q.object(), false)
	}
}

func (m *model) changePod() {
	m.serial++
	fresh := &modelPod{namespace: m.name("ns", 2), name: m.name("pod", 6), uid: fmt.Sprint(m.serial), cpu: 250 * (1 + m.r.Int64N(6))}
	fresh.priority, fresh.created, fresh.owner = m.r.Int32N(2), m.clock.Now(), []string{"", "a", "a", "b"}[m.r.IntN(4)]
	defer m.noteLosses()
	key := fresh.namespace + fresh.name
	p := m.pods[key]
	if p == nil {
		m.pods[key] = fresh
		m.onPod.OnAdd(fresh.object(), false)
		return
	}
	old := p.object()
	p.generation++
	switch step := m.r.IntN(12); {
	case step == 0:
		delete(m.pods, key)
		m.deliverDelete(m.onPod, old)
		m.unreserve(p) // The Unreserve that follows a binding to a deleted pod.
		return
	case step == 1: // A relist shows another pod under the name.
		m.pods[key] = fresh
	case p.nominated && step == 2: // A finalizer keeps the deleted nominee.
		p.deadline, p.assumedOn, p.nominated = m.clock.Now(), "", false
	case p.nominated && step >= 5:
		m.schedule(p)
	case p.assumedOn != "" && step < 5:
		p.assumedOn, p.nominated = "", false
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
	case step == 2:
		p.owner = fresh.owner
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

// expect compares the cache's refusals with the model's. A refused pod waits, and is no longer nominated.
func (m *model) expect(point string, p *modelPod, refusals []ledger.Refusal) (fits bool) {
	refusing := m.refusing(p)
	if slices.Sort(refusing); !slices.EqualFunc(refusals, refusing, func(r ledger.Refusal, name string) bool { return r.Quota == name }) {
		m.Fatalf("%s says %q of %+v, want refusals by %v", point, ledger.Message(refusals), p, refusing)
	}
	if len(refusing) > 0 {
		m.refusals++
		p.setRefusedBy(refusing)
		p.assumedOn, p.nominated = "", false
		m.noteLosses()
	}
	return len(refusing) == 0
}

// schedule takes a pod through the extension points, and lets the cluster change between them.
func (m *model) schedule(p *modelPod) {
	meanwhile := func() { []func(){m.changeNode, m.changeQuota, func() {}, func() {}, func() {}}[m.r.IntN(5)]() }
	queued := p.object()
	if !m.expect("PreEnqueue", p, m.cache.Enqueue(queued)) {
		return
	}
	meanwhile()
	seen, refusals := m.cache.Admit(queued)
	if !m.expect("PreFilter", p, refusals) {
		return
	}
	p.setRefusedBy(nil)
	meanwhile()
	node := m.name("node", 3)
	if m.r.IntN(6) == 0 {
		m.cache.Nominate(seen.Request, node)
		m.unreserve(p) // The end of an earlier nomination or binding comes late.
		p.assumedOn, p.nominated, p.reserved = node, true, seen.Request
		m.nominations++
		m.noteLosses()
		return
	}
	for range 1 + m.r.IntN(2) { // A gang's pod is reserved twice on one state.
		reserved, refusals := m.cache.Reserve(seen.Request, node)
		if !m.expect("Reserve", p, refusals) {
			return
		}
		m.unreserve(p)
		p.assumedOn, p.nominated, p.reserved = node, false, reserved
		m.noteLosses()
	}
	m.bindings++
}

func (m *model) compare() {
	quotas := 0
	for _, namespace := range m.cache.Namespaces() {
		for _, s := range m.cache.Counts(namespace) {
			quotas++
			q := m.quotas[namespace+s.Quota.Name]
			charged, discounted := m.sort(q)
			reserved, _ := m.reserved(q, charged, "")
			got := [...]amount{amountOf(s.Used), amountOf(s.Discounted), amountOf(s.Reserved)}
			if want := [...]amount{total(charged), total(discounted), reserved}; got != want || len(s.DiscountedPods) != len(discounted) {
				m.Fatalf("quota %s/%s has %v used, discounted and reserved, and a recount %v", namespace, s.Quota.Name, got, want)
			}
			if want := m.countWaiting(namespace, s.Quota.Name); s.Waiting != want {
				m.Fatalf("quota %s/%s keeps %d pods waiting, want %d", namespace, s.Quota.Name, s.Waiting, want)
			}
		}
	}
	if quotas != len(m.quotas) {
		m.Fatalf("the cache has %d quotas, want %d", quotas, len(m.quotas))
	}
	for _, p := range m.pods {
		if got := m.cache.StateOf(p.object()).IsWaiting(); got != p.isWaiting() {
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
		if !p.wokenAt.IsZero() && now.Sub(p.wokenAt) >= waiting.WakeTimeout {
			p.setRefusedBy(nil)
		}
		if refusing := m.refusing(p); p.isWaiting() && len(refusing) > 0 {
			p.refusedBy = refusing
		}
	}
	want := m.toWake()
	review := m.cache.review()
	got := review.Wake
	slices.SortStableFunc(got, func(a, b *corev1.Pod) int { return cmp.Compare(a.Namespace, b.Namespace) })
	if !slices.EqualFunc(got, want, func(pod *corev1.Pod, p *modelPod) bool { return string(pod.UID) == p.uid }) {
		m.Fatalf("the %d pods that were woken are not the %d that fit, in order", len(got), len(want))
	}
	for _, p := range want {
		p.wokenAt = now
		m.wakeups++
	}
	m.nextReview = review.Next
	for _, p := range m.pods {
		for _, due := range []time.Time{p.deadline, p.wokenAt.Add(waiting.WakeTimeout)} {
			if due.After(now) && due.Before(m.nextReview) {
				m.Fatalf("the requeue loop sleeps until %s, which is too long for %+v", m.nextReview, p)
			}
		}
	}
	return want
}

func (m *model) step(d time.Duration) {
	m.clock.Step(d)
	m.noteLosses()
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
			m.step(waiting.WakeTimeout)
		}
		m.compare()
	}
	for _, p := range m.pods {
		if p.isWaiting() && m.fits(p) {
			m.Fatalf("%+v fits, and nothing will wake it", p)
		}
	}
}

// expectNoLeak deletes everything, and lets every reservation end.
func (m *model) expectNoLeak() {
	for _, p := range m.pods {
		m.onPod.OnDelete(p.object())
	}
	for i := range 3 {
		m.onNode.OnDelete(nodeObject(fmt.Sprint("node", i), false))
		m.cache.SetSilent(fmt.Sprint("node", i), false)
	}
	m.clock.Step(time.Minute)
	if left := entries(m.cache); left != len(m.cache.Namespaces()) {
		m.Fatalf("with no pods, the cache has %d entries for %d namespaces", left, len(m.cache.Namespaces()))
	}
	for _, q := range m.quotas {
		m.onQuota.OnDelete(q.object())
	}
	if left := entries(m.cache); left > 0 {
		m.Fatalf("an empty cluster's cache has %d entries", left)
	}
}

// entries counts the entries of all maps in the ledger and the waiting pods, after a review.
// It uses reflection so that a map which is added to either is covered too.
func entries(c *Cache) int {
	c.review()
	return countEntries(reflect.ValueOf(c.waiting))
}

func countEntries(v reflect.Value) (n int) {
	if strings.Contains(v.Type().PkgPath(), "/api") && !strings.HasSuffix(v.Type().PkgPath(), "/sets") || v.Type() == reflect.TypeFor[time.Time]() {
		return 0 // An API object, or a sum.
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			n = countEntries(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			n += countEntries(v.Field(i))
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			n += countEntries(v.Index(i))
		}
	case reflect.Map:
		for _, value := range v.Seq2() {
			n += 1 + countEntries(value)
		}
	}
	return n
}

func TestTheCacheEqualsARecountAndNoBindingExceedsAQuota(t *testing.T) {
	const histories, steps = 300, 300
	var reached counts
	for seed := range uint64(histories) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				T: t, r: rand.New(rand.NewPCG(seed, 2)), clock: clocktesting.NewFakeClock(time.Unix(2e9, 0)), counts: reached,
				nodes: map[string]bool{}, pods: map[string]*modelPod{}, quotas: map[string]modelQuota{}, histories: map[string]*history{},
			}
			m.restart()
			for range steps {
				switch step := m.r.IntN(50); {
				case step == 0:
					m.restart()
				case step < 4:
					m.changeQuota()
				case step < 9:
					m.changeNode()
				case step < 13:
					m.step(time.Duration(m.r.IntN(8)) * time.Second)
				case step < 18:
					m.wakeAll()
				default:
					m.changePod()
				}
				m.compare()
			}
			m.expectNoLeak()
			reached = m.counts
		})
	}
	if min(reached.bindings, reached.refusals, reached.wakeups, reached.nominations, reached.losses, reached.keptOut) < histories {
		t.Errorf("%+v are too few to show anything", reached)
	}
}
