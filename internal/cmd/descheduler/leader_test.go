package descheduler

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func TestOnlyFailuresThatGoOnAreAnOutage(t *testing.T) {
	for name, test := range map[string]struct {
		secondsAgo []int
		want       bool
	}{
		"none":                     {},
		"one":                      {secondsAgo: []int{16}},
		"two that are far apart":   {secondsAgo: []int{28, 3}},
		"a series":                 {secondsAgo: []int{20, 18, 16, 14}, want: true},
		"a series of time-outs":    {secondsAgo: []int{20, 14}, want: true},
		"a series that ended long": {secondsAgo: []int{40, 38, 36, 34}},
	} {
		var failures failureRun
		now := time.Now()
		for _, seconds := range test.secondsAgo {
			failures.add(now.Add(-time.Duration(seconds) * time.Second))
		}
		if got := failures.wasOutage(now, 30*time.Second); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestOnlyALeaderThatHasVanishedMayHaveMissedAnOutage(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		holder string
		age    time.Duration
		want   bool
	}{"it is at work": {"a", time.Second, false}, "it has given its lease up": {"", time.Minute, false}, "it is gone": {"a", 12 * time.Second, true}} {
		renewed := now.Add(-test.age)
		since, got := vanishedAt(&resourcelock.LeaderElectionRecord{HolderIdentity: test.holder, RenewTime: metav1.NewTime(renewed)}, now)
		if got != test.want || !since.Before(renewed) {
			t.Errorf("%s: got %t, since %s", name, got, now.Sub(since))
		}
	}
}
