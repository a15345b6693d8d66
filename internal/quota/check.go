package quota

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/quota/usage"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// Request is a pod with the resources that it uses, which are computed when a quota first needs them.
type Request struct {
	Pod   *corev1.Pod
	usage corev1.ResourceList
}

func (r *Request) resources() corev1.ResourceList {
	if r.usage == nil {
		r.usage = usage.Of(r.Pod)
	}
	return r.usage
}

// Refusal is one quota's reason to keep a pod waiting.
type Refusal struct {
	Quota   string
	Message string
}

// Check returns the refusals of all quotas that a pod does not fit. A pod that is already charged fits.
func (l *Ledger) Check(request *Request) []Refusal {
	ns := l.namespaces[request.Pod.Namespace]
	if ns == nil || ns.pods[request.Pod.UID] != nil {
		return nil
	}
	var refusals []Refusal
	for _, s := range ns.quotas {
		if message := s.refuses(request); message != "" {
			refusals = append(refusals, Refusal{Quota: s.quota.Name, Message: message})
		}
	}
	return refusals
}

// admissible returns those requests of one namespace that fit together, preferring earlier ones.
func (l *Ledger) admissible(namespace string, requests []*Request) []*Request {
	ns := l.namespaces[namespace]
	if ns == nil || len(requests) == 0 {
		return requests
	}
	taken := make([]corev1.ResourceList, len(ns.quotas))
	for i, s := range ns.quotas {
		taken[i] = s.used.DeepCopy()
	}
	var admitted []*Request
	for _, request := range requests {
		if !ns.admits(request, taken) {
			continue
		}
		admitted = append(admitted, request)
		for i, s := range ns.quotas {
			if usage.InScope(request.Pod, s.scopes) {
				s.add(taken[i], request.resources(), plus)
			}
		}
	}
	return admitted
}

func (ns *namespace) admits(request *Request, taken []corev1.ResourceList) bool {
	for i, s := range ns.quotas {
		if !usage.InScope(request.Pod, s.scopes) {
			continue
		}
		if len(verdict.Exceeded(request.resources(), taken[i], s.quota.Spec.Hard)) > 0 || usage.Omissions(request.Pod, s.limited) != nil {
			return false
		}
	}
	return true
}

func (s *quotaSums) refuses(request *Request) string {
	if !usage.InScope(request.Pod, s.scopes) {
		return ""
	}
	if err := usage.Omissions(request.Pod, s.limited); err != nil {
		return fmt.Sprintf("SchedulingQuota %s limits what the pod leaves out: %v", s.quota.Name, err)
	}
	var shortfalls []string
	for _, name := range verdict.Exceeded(request.resources(), s.used, s.quota.Spec.Hard) {
		shortfalls = append(shortfalls, fmt.Sprintf("%s requested %s, used %s, discounted %s, limit %s", name,
			format(request.resources(), name), format(s.used, name), format(s.discounted, name), format(s.quota.Spec.Hard, name)))
	}
	if len(shortfalls) == 0 {
		return ""
	}
	return fmt.Sprintf("SchedulingQuota %s is full: %s", s.quota.Name, strings.Join(shortfalls, "; "))
}

func format(list corev1.ResourceList, name corev1.ResourceName) string {
	amount := list[name].DeepCopy()
	return amount.String()
}
