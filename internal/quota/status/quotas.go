package status

import (
	"cmp"
	"context"
	"encoding/json"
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
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota/ledger"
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
	// maxStatusBytes keeps a quota well within the 1.5 MiB that etcd takes by default.
	maxStatusBytes = 1 << 20
)

// Setter replaces a quota's status, unless the quota has changed since it was read.
type Setter interface {
	SetStatus(context.Context, *v1alpha1.SchedulingQuota, v1alpha1.SchedulingQuotaStatus) error
}

// QuotaWriter keeps the status of every SchedulingQuota current.
type QuotaWriter struct {
	source         Source
	clock          clock.PassiveClock
	enforcement    Enforcement
	quotas         Setter
	limiter        flowcontrol.RateLimiter
	resourceQuotas cache.SharedIndexInformer
	queue          workqueue.TypedRateLimitingInterface[string]
}

// NewQuotaWriter returns a writer that reads ResourceQuotas through client.
func NewQuotaWriter(source Source, clock clock.PassiveClock, client kubernetes.Interface, quotas Setter, enforcement Enforcement) *QuotaWriter {
	return &QuotaWriter{
		source:         source,
		clock:          clock,
		enforcement:    enforcement,
		quotas:         quotas,
		limiter:        flowcontrol.NewTokenBucketRateLimiter(statusQPS, statusBurst),
		resourceQuotas: coreinformers.NewResourceQuotaInformer(client, metav1.NamespaceAll, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}),
		queue:          workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](statusDelay, time.Minute)),
	}
}

// Enqueue has the status of a namespace's quotas brought up to date.
func (w *QuotaWriter) Enqueue(namespace string) { w.queue.AddAfter(namespace, statusDelay) }

// Run writes until ctx ends.
func (w *QuotaWriter) Run(ctx context.Context) {
	logger := klog.FromContext(ctx)
	context.AfterFunc(ctx, w.queue.ShutDown)
	changed := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			w.Enqueue(name.Namespace)
		}
	}
	handler := cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }, DeleteFunc: changed}
	if _, err := w.resourceQuotas.AddEventHandler(handler); err != nil {
		logger.Error(err, "Cannot follow ResourceQuotas")
	}
	go w.resourceQuotas.RunWithContext(ctx)
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), w.resourceQuotas.HasSynced) {
			for _, namespace := range w.source.Namespaces() {
				w.Enqueue(namespace)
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

func (w *QuotaWriter) write(ctx context.Context, namespace string) error {
	resourceQuotas, err := corelisters.NewResourceQuotaLister(w.resourceQuotas.GetIndexer()).ResourceQuotas(namespace).List(labels.Everything())
	errs := []error{err}
	for _, counts := range w.source.Counts(namespace) {
		status := w.statusOf(counts, resourceQuotas)
		omitted := trimReservations(&status)
		if equality.Semantic.DeepEqual(status, counts.Quota.Status) {
			continue
		}
		err := apicall.Caller{}.Write(ctx, func(ctx context.Context) error {
			if err := w.limiter.Wait(ctx); err != nil {
				return err
			}
			return w.quotas.SetStatus(ctx, counts.Quota, status)
		})
		if err == nil {
			logEnforcement(klog.FromContext(ctx), counts.Quota, status)
		}
		if omitted > 0 {
			klog.FromContext(ctx).Error(nil, "A SchedulingQuota's status has no room for its oldest reservations, so a scheduler that starts now would not know them",
				"quota", klog.KObj(counts.Quota), "omitted", omitted)
		}
		if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) { // The quota's own event will queue it again.
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Status returns the quota's status with these counts, and with the conditions that it has already.
func (c Counts) Status() v1alpha1.SchedulingQuotaStatus {
	return v1alpha1.SchedulingQuotaStatus{
		Used:               c.Used,
		Discounted:         c.Discounted,
		DiscountedPods:     c.DiscountedPods[:min(len(c.DiscountedPods), maxDiscountedPods)],
		DiscountedPodCount: int32(len(c.DiscountedPods)),
		Reserved:           c.Reserved,
		Reservations:       c.Reservations,
		MoreReservations:   c.MoreReservations,
		WaitingPodCount:    c.Waiting,
		Summary:            c.Summary(),
		Conditions:         slices.Clone(c.Quota.Status.Conditions),
	}
}

func (w *QuotaWriter) statusOf(counts Counts, resourceQuotas []*corev1.ResourceQuota) v1alpha1.SchedulingQuotaStatus {
	status := counts.Status()
	for _, condition := range []metav1.Condition{
		w.enforcement.observed(), headroom(counts.Totals, resourceQuotas, w.resourceQuotas.HasSynced()), w.enforcement.enforced(counts.Totals),
	} {
		condition.ObservedGeneration, condition.LastTransitionTime = counts.Quota.Generation, metav1.NewTime(w.clock.Now())
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	return status
}

// trimReservations drops the end of MoreReservations if the status is too large to be stored. It returns how many owners it has dropped.
func trimReservations(status *v1alpha1.SchedulingQuotaStatus) (omitted int) {
	if len(status.MoreReservations) == 0 {
		return 0
	}
	groups := status.MoreReservations
	status.MoreReservations = nil
	encoded, _ := json.Marshal(status) // API types always encode.
	left := maxStatusBytes - len(encoded) - len(`,"moreReservations":[]`)
	for _, group := range groups {
		owners := group.Owners
		group.Owners = nil
		encoded, _ = json.Marshal(group)
		left -= len(encoded)
		for _, uid := range owners {
			left -= len(uid) + len(`"",`)
			if left < 0 {
				omitted++
			} else {
				group.Owners = append(group.Owners, uid)
			}
		}
		if len(group.Owners) > 0 {
			status.MoreReservations = append(status.MoreReservations, group)
		}
	}
	return omitted
}

func headroom(totals ledger.Totals, resourceQuotas []*corev1.ResourceQuota, listed bool) metav1.Condition {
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
