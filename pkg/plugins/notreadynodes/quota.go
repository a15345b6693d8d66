package notreadynodes

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota/usage"
)

// quotaPatience bounds the wait for the quota controller.
const quotaPatience = 2 * time.Second

func (p *plugin) listQuotas(ctx context.Context, namespace string) (*corev1.ResourceQuotaList, error) {
	quotas, err := apicall.List(ctx, p.live.Caller, p.live.Client.CoreV1().ResourceQuotas(namespace).List, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the ResourceQuotas of namespace %s: %w", namespace, err)
	}
	return quotas, nil
}

// awaitRelease waits until the quotas, read before the pods were failed, show
// that they have let go of them. The removal goes on whatever comes of it.
func (w *nodeWork) awaitRelease(ctx context.Context, quotas *corev1.ResourceQuotaList, pods []*corev1.Pod) {
	awaited := expectRelease(quotas.Items, pods)
	if len(awaited) == 0 {
		return
	}
	namespace := pods[0].Namespace
	waiting, cancel := context.WithTimeout(ctx, quotaPatience)
	defer cancel()
	watcher, err := w.live.Caller.Watch(waiting, func(ctx context.Context) (watch.Interface, error) {
		return w.live.Client.CoreV1().ResourceQuotas(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: quotas.ResourceVersion})
	})
	if err == nil {
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			if updated, ok := event.Object.(*corev1.ResourceQuota); ok {
				awaited.observe(updated, event.Type == watch.Deleted)
			}
			if len(awaited) == 0 {
				return
			}
		}
	} else if apicall.Persistent(err) {
		w.fail(ctx, aboutNode(w.node), fmt.Errorf("watching the ResourceQuotas of namespace %s: %w", namespace, err))
	}
	<-waiting.Done()
	klog.FromContext(ctx).V(1).Info("Going on without having seen the quota's release", "namespace", namespace)
}

// releases are what each quota, by name, has yet to give back.
type releases map[string]*release

type release struct {
	used        corev1.ResourceList
	outstanding corev1.ResourceList
}

// expectRelease leaves out quotas that have room for the pods' replacements as they are.
func expectRelease(quotas []corev1.ResourceQuota, pods []*corev1.Pod) releases {
	awaited := releases{}
	for i := range quotas {
		q := &quotas[i]
		scopes := usage.Scopes(q.Spec.Scopes, q.Spec.ScopeSelector)
		var held corev1.ResourceList
		for _, pod := range pods {
			if usage.InScope(pod, scopes) {
				held = quota.Add(held, quota.Mask(usage.Of(pod), quota.ResourceNames(q.Status.Hard)))
			}
		}
		held = quota.RemoveZeros(held)
		wanted := quota.Mask(quota.Add(q.Status.Used, held), quota.ResourceNames(held))
		if fits, _ := quota.LessThanOrEqual(wanted, q.Status.Hard); !fits {
			awaited[q.Name] = &release{used: q.Status.Used, outstanding: held}
		}
	}
	return awaited
}

// observe adds up every fall in use. The total alone may never be seen to drop,
// as replacements take the room as soon as it appears.
func (r releases) observe(updated *corev1.ResourceQuota, deleted bool) {
	awaited := r[updated.Name]
	if awaited == nil {
		return
	}
	fall := quota.SubtractWithNonNegativeResult(awaited.used, updated.Status.Used)
	awaited.used, awaited.outstanding = updated.Status.Used, quota.SubtractWithNonNegativeResult(awaited.outstanding, fall)
	if deleted || quota.IsZero(awaited.outstanding) {
		delete(r, updated.Name)
	}
}
