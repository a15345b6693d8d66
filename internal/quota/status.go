package quota

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

const (
	// Status is for people to read, and for a scheduler that starts to take over
	// reservations. It is written at a pace that a burst of pods over many quotas cannot raise.
	statusDelay = 500 * time.Millisecond
	statusQPS   = 5
	statusBurst = 20

	maxDiscountedPods = 100
	maxReservations   = 500
)

// statusWriter keeps the status of every SchedulingQuota current.
type statusWriter struct {
	cache          *Cache
	enforcement    enforcement
	quotas         *quotaclient.Client
	limiter        flowcontrol.RateLimiter
	resourceQuotas cache.SharedIndexInformer
	queue          workqueue.TypedRateLimitingInterface[string]
}

func newStatusWriter(c *Cache, client kubernetes.Interface, quotas *quotaclient.Client, enforcement enforcement) *statusWriter {
	return &statusWriter{
		cache:          c,
		enforcement:    enforcement,
		quotas:         quotas,
		limiter:        flowcontrol.NewTokenBucketRateLimiter(statusQPS, statusBurst),
		resourceQuotas: coreinformers.NewResourceQuotaInformer(client, metav1.NamespaceAll, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}),
		queue:          workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](statusDelay, time.Minute)),
	}
}

func (w *statusWriter) enqueue(namespace string) { w.queue.AddAfter(namespace, statusDelay) }

func (w *statusWriter) run(ctx context.Context) {
	logger := klog.FromContext(ctx)
	context.AfterFunc(ctx, w.queue.ShutDown)
	changed := func(q *corev1.ResourceQuota) { w.enqueue(q.Namespace) }
	if _, err := w.resourceQuotas.AddEventHandler(handlerFor(changed, changed)); err != nil {
		logger.Error(err, "Cannot follow ResourceQuotas")
	}
	go w.resourceQuotas.RunWithContext(ctx)
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), w.resourceQuotas.HasSynced) {
			for _, namespace := range w.cache.namespaces() {
				w.enqueue(namespace)
			}
		}
	}()

	for {
		namespace, shutDown := w.queue.Get()
		if shutDown {
			return
		}
		if err := w.write(ctx, namespace); err != nil && ctx.Err() == nil {
			logger.Error(nil, "Could not write the status of a SchedulingQuota", "namespace", namespace, "err", text.Clean(err.Error()))
			w.queue.AddRateLimited(namespace)
		} else {
			w.queue.Forget(namespace)
		}
		w.queue.Done(namespace)
	}
}

func (w *statusWriter) write(ctx context.Context, namespace string) error {
	resourceQuotas, err := corelisters.NewResourceQuotaLister(w.resourceQuotas.GetIndexer()).ResourceQuotas(namespace).List(labels.Everything())
	errs := []error{err}
	for _, totals := range w.cache.totals(namespace) {
		status := w.statusOf(totals, headroom(totals, resourceQuotas, w.resourceQuotas.HasSynced()), w.cache.clock.Now())
		if equality.Semantic.DeepEqual(status, totals.Quota.Status) {
			continue
		}
		err := apicall.Caller{}.Write(ctx, func(ctx context.Context) error {
			if err := w.limiter.Wait(ctx); err != nil {
				return err
			}
			return w.quotas.SetStatus(ctx, totals.Quota, status)
		})
		if err == nil {
			logEnforcement(klog.FromContext(ctx), totals.Quota, status)
		}
		if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) { // The quota's own event will queue it again.
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (w *statusWriter) statusOf(totals Totals, headroom metav1.Condition, now time.Time) v1alpha1.SchedulingQuotaStatus {
	status := v1alpha1.SchedulingQuotaStatus{
		Used:               totals.Used,
		Discounted:         totals.Discounted,
		DiscountedPods:     totals.DiscountedPods[:min(len(totals.DiscountedPods), maxDiscountedPods)],
		DiscountedPodCount: int32(len(totals.DiscountedPods)),
		Reserved:           totals.Reserved,
		Reservations:       totals.Reservations[:min(len(totals.Reservations), maxReservations)],
		WaitingPodCount:    totals.waiting,
		Summary:            totals.Summary(),
		Conditions:         slices.Clone(totals.Quota.Status.Conditions),
	}
	for _, condition := range []metav1.Condition{w.enforcement.observed(), headroom, w.enforcement.enforced(totals)} {
		condition.ObservedGeneration, condition.LastTransitionTime = totals.Quota.Generation, metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	return status
}

func headroom(totals Totals, resourceQuotas []*corev1.ResourceQuota, listed bool) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionNativeQuotaHeadroom}
	slices.SortFunc(resourceQuotas, func(a, b *corev1.ResourceQuota) int { return cmp.Compare(a.Name, b.Name) })
	var reasons []string
	for _, native := range resourceQuotas {
		reasons = append(reasons, totals.NoHeadroom(native)...)
	}
	switch {
	case !listed:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionUnknown, "NotRead", "The scheduler has not been able to list ResourceQuotas"
	case len(reasons) > 0:
		condition.Status, condition.Reason = metav1.ConditionFalse, "NoHeadroom"
		condition.Message = text.Shorten(strings.Join(reasons, "; "), 2000) + ". Replacement pods are refused before they reach the scheduler: raise or remove that limit"
	default:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, "Headroom", "No ResourceQuota stands in the way of replacement pods"
	}
	return condition
}
