package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/utils/ptr"
)

// story builds a record. Its steps are in order, and take no time.
type story struct {
	t   *testing.T
	now time.Time
	// transit is how long the kubelets' renewals take to arrive, and lag how late the soak's watch is.
	transit, lag time.Duration
	// dead nodes do not renew their Leases.
	dead map[int]bool

	notes    notes
	requests []*request
	versions timeline
	nodes    map[int]*corev1.Node
	leases   map[int]*coordinationv1.Lease
	pods     map[string]*corev1.Pod
}

const storyNodes = 6

// newStory begins with nodes that have long been Ready.
func newStory(t *testing.T) *story {
	s := &story{
		t: t, now: time.Unix(1000, 0), dead: map[int]bool{}, notes: notes{Dropped: map[string][]stretch{}},
		nodes: map[int]*corev1.Node{}, leases: map[int]*coordinationv1.Lease{}, pods: map[string]*corev1.Pod{},
	}
	for i := range storyNodes {
		s.nodes[i] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName(i)}}
		s.ready(corev1.ConditionTrue, i)
	}
	s.elect("first")
	s.wait(10)
	return s
}

// drop gives a node an address, at which nothing answers for a time that is given in seconds from now.
func (s *story) drop(node int, from, to float64) {
	s.giveAddress(node)
	at := func(seconds float64) time.Time { return s.now.Add(time.Duration(seconds * float64(time.Second))) }
	s.notes.Dropped[nodeName(node)] = append(s.notes.Dropped[nodeName(node)], stretch{From: at(from), To: at(to)})
}

func (s *story) giveAddress(nodes ...int) {
	for _, i := range nodes {
		s.changeNode(i, func(n *corev1.Node) { n.Status.Addresses = []corev1.NodeAddress{{Address: n.Name}} })
	}
}

func (s *story) judge() *findings {
	s.wait(0.1)
	s.notes.Ended = s.now
	r, err := newRecord(s.notes, s.requests, s.versions)
	if err != nil {
		s.t.Fatal(err)
	}
	return judge(r)
}

// wait lets time pass, in which the live nodes renew their Leases at both ends and every 3 s.
func (s *story) wait(seconds float64) {
	s.renew()
	for left := time.Duration(seconds * float64(time.Second)); left > 0; left -= 3 * time.Second {
		s.now = s.now.Add(min(left, 3*time.Second))
		s.renew()
	}
}

func (s *story) renew() {
	for i := range storyNodes {
		if !s.dead[i] {
			s.leases[i] = s.storeLease(corev1.NamespaceNodeLease, nodeName(i), nodeName(i))
		}
	}
}

func (s *story) elect(leader string) { s.storeLease(metav1.NamespaceSystem, schedulerName, leader) }

func (s *story) storeLease(namespace, name, holder string) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &holder, RenewTime: ptr.To(metav1.NewMicroTime(s.now.Add(-s.transit))), LeaseDurationSeconds: ptr.To[int32](6),
	}}
	s.store(&version{Lease: lease})
	s.log("patch", "leases", name, "", lease)
	return lease
}

func (s *story) store(v *version) {
	v.line, v.Heard = len(s.versions)+1, s.now.Add(s.lag)
	v.object().SetResourceVersion(fmt.Sprint(v.line))
	s.versions = append(s.versions, v)
}

// log adds a request. Each is received a nanosecond after the last.
func (s *story) log(verb, resource, name, body string, answer runtime.Object) *request {
	data, err := json.Marshal(answer)
	if err != nil {
		s.t.Fatal(err)
	}
	at := metav1.NewMicroTime(s.now.Add(time.Duration(len(s.requests))))
	target := &auditv1.ObjectReference{Name: name}
	target.Resource, target.Subresource, _ = strings.Cut(resource, "/")
	r := &request{line: len(s.requests) + 1, Event: auditv1.Event{
		Verb: verb, ObjectRef: target, RequestURI: resource + "/" + name, RequestReceivedTimestamp: at, StageTimestamp: at,
		RequestObject: &runtime.Unknown{Raw: []byte(body)}, ResponseObject: &runtime.Unknown{Raw: data}, ResponseStatus: &metav1.Status{Code: http.StatusOK},
	}}
	s.requests = append(s.requests, r)
	return r
}

func (s *story) changeNode(i int, change func(*corev1.Node)) *request {
	s.nodes[i] = s.nodes[i].DeepCopy()
	change(s.nodes[i])
	s.store(&version{Node: s.nodes[i]})
	return s.log("update", "nodes", nodeName(i), "", s.nodes[i])
}

func (s *story) ready(status corev1.ConditionStatus, nodes ...int) {
	for _, i := range nodes {
		s.changeNode(i, func(n *corev1.Node) {
			n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(s.now)}}
		})
	}
}

// taint gives node 0 just these taints.
func (s *story) taint(keys ...string) {
	s.changeNode(0, func(n *corev1.Node) {
		n.Spec.Taints = nil
		for _, key := range keys {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, TimeAdded: ptr.To(metav1.NewTime(s.now))})
		}
	})
}

// kill ends when node 0 has been Unknown for some seconds.
func (s *story) kill(seconds float64) {
	s.dead[0] = true
	s.wait(8)
	s.ready(corev1.ConditionUnknown, 0)
	s.wait(seconds)
}

// silence stops some nodes' renewals, and ends with the silent taint on node 0.
func (s *story) silence(seconds float64, nodes ...int) {
	for _, i := range nodes {
		s.dead[i] = true
	}
	s.wait(seconds)
	s.read()
	s.taint(silentTaint)
}

// read is the descheduler's live read of node 0.
func (s *story) read() []*request {
	return []*request{s.log("get", "nodes", nodeName(0), "", s.nodes[0]), s.log("get", "leases", nodeName(0), "", s.leases[0])}
}

// pod stores a version of the pod "namespace/name", which is on node 0.
func (s *story) pod(key string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := s.pods[key].DeepCopy()
	if pod == nil {
		pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(key)}, Spec: corev1.PodSpec{NodeName: nodeName(0)}}
		pod.Namespace, pod.Name, _ = strings.Cut(key, "/")
	}
	for _, change := range changes {
		change(pod)
	}
	s.pods[key] = pod
	s.store(&version{Pod: pod})
	return pod
}

func (s *story) terminating(pod *corev1.Pod) {
	pod.DeletionTimestamp = ptr.To(metav1.NewTime(s.now.Add(time.Minute)))
}

func inPhase(phase corev1.PodPhase) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Status.Phase = phase }
}

func ownedBy(kind string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, UID: pod.UID, Controller: ptr.To(true)}}
	}
}

func (s *story) evict(key string, changes ...func(*corev1.Pod)) {
	s.log("create", "pods/eviction", key, fmt.Sprintf(`{"deleteOptions":{"preconditions":{"uid":%q}}}`, s.pod(key, changes...).UID), nil)
}

func (s *story) remove(key string, changes ...func(*corev1.Pod)) {
	pod := s.pod(key, changes...)
	s.log("delete", "pods", key, fmt.Sprintf(`{"gracePeriodSeconds":0,"preconditions":{"uid":%q,"resourceVersion":%q}}`, pod.UID, pod.ResourceVersion), nil)
}

func (s *story) sendBinding(key string) *request {
	return s.log("create", "pods/binding", key, fmt.Sprintf(`{"metadata":{"uid":%q}}`, key), nil)
}

func (s *story) bind(key string, changes ...func(*corev1.Pod)) {
	s.sendBinding(key)
	s.pod(key, changes...)
}

// fill binds the pods 0, 1 and so on to node 0, until a namespace's quota is full.
func (s *story) fill(namespace string) {
	for i := range workloadIn(namespace).quota {
		s.bind(fmt.Sprint(namespace, "/", i))
	}
}

// ranUntil has the witness see a pod run until some time from now.
func (s *story) ranUntil(pod types.UID, after time.Duration) {
	s.notes.Ran = map[types.UID][]stretch{pod: {{To: s.now.Add(after)}}}
}
