package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// quotaCounts is a SchedulingQuota's status, in CPUs and in numbers of things.
type quotaCounts struct {
	used, reserved                            int64
	discountedPods, reservations, waitingPods int
}

// waitNothingLeftOver is for when all workloads are at full strength. It waits out
// the last reservation, after which each quota must count just the pods that there are.
func (s *soak) waitNothingLeftOver(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reserveFor+15*time.Second)
	defer cancel()
	return cluster.Eventually(ctx, "no charge or reservation to be left over", func(ctx context.Context) (bool, error) {
		var errs []error
		for _, w := range workloads {
			if w.quota > 0 {
				errs = append(errs, s.checkQuota(ctx, w.name))
			}
		}
		return true, errors.Join(errs...)
	})
}

func (s *soak) checkQuota(ctx context.Context, namespace string) error {
	pods := s.podsIn(namespace)
	if i := slices.IndexFunc(pods, isUndecided); i >= 0 {
		return fmt.Errorf("pod %s/%s is neither bound nor %s", namespace, pods[i].Name, reasonWaitingForQuota)
	}
	var want quotaCounts
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			want.waitingPods++
		} else if !finished(pod) {
			want.used++
		}
	}
	got, err := s.readQuota(ctx, namespace)
	if err == nil && got != want {
		err = fmt.Errorf("the quota of %s has %+v, and a recount gives %+v", namespace, got, want)
	}
	return err
}

func (s *soak) readQuota(ctx context.Context, namespace string) (quotaCounts, error) {
	data, err := s.Client.Discovery().RESTClient().Get().
		AbsPath("/apis/lifeboat.dev/v1alpha1/namespaces", namespace, "schedulingquotas/soak").DoRaw(ctx)
	if err != nil {
		return quotaCounts{}, err
	}
	var quota struct {
		Status struct {
			Used               corev1.ResourceList `json:"used"`
			Reserved           corev1.ResourceList `json:"reserved"`
			Reservations       []json.RawMessage   `json:"reservations"`
			DiscountedPodCount int                 `json:"discountedPodCount"`
			WaitingPodCount    int                 `json:"waitingPodCount"`
		} `json:"status"`
	}
	err = json.Unmarshal(data, &quota)
	status := quota.Status
	used, reserved := status.Used[corev1.ResourceRequestsCPU], status.Reserved[corev1.ResourceRequestsCPU]
	return quotaCounts{
		used: used.Value(), reserved: reserved.Value(),
		discountedPods: status.DiscountedPodCount, reservations: len(status.Reservations), waitingPods: status.WaitingPodCount,
	}, err
}
