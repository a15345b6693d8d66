package quota

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/output"
	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

func (r *quotas) print(out *output.Printer) {
	var rows [][]string
	var discounted, reserved, waiting, unenforced, unobserved, noHeadroom []string
	for _, q := range r.Quotas {
		for _, name := range slices.Sorted(maps.Keys(q.Limit)) {
			limit, used, discount, kept := q.Limit[name], q.Used[name], q.Discounted[name], q.Reserved[name]
			rows = append(rows, []string{
				q.Namespace, q.Name, string(name), limit.String(), used.String(), discount.String(), kept.String(),
				strconv.Itoa(q.WaitingPodCount), string(q.Discount), strconv.FormatBool(q.Observed),
			})
		}
		for _, pod := range q.DiscountedPods {
			discounted = append(discounted, fmt.Sprintf("%s/%s on node %s, by %s: %s", q.Namespace, pod.Name, pod.Node, q.Name, pod.Reason))
		}
		for _, reservation := range q.Reservations {
			if len(reservation.Reserved) > 0 {
				reserved = append(reserved, fmt.Sprintf("%s/%s: %s", q.Namespace, q.Name, ledger.DescribeReservation(reservation)))
			}
		}
		if q.MoreReservations > 0 {
			reserved = append(reserved, fmt.Sprintf("%s/%s: and the reservations of %d more controllers", q.Namespace, q.Name, q.MoreReservations))
		}
		for _, pod := range q.WaitingPods {
			waiting = append(waiting, fmt.Sprintf("%s/%s, for %s: %s", q.Namespace, pod.Name, output.Age(pod.Created, r.Time), pod.Message))
		}
		if q.NotEnforced != "" {
			unenforced = append(unenforced, fmt.Sprintf("%s/%s: %s", q.Namespace, q.Name, q.NotEnforced))
		} else if !q.Observed {
			unobserved = append(unobserved, q.Namespace+"/"+q.Name)
		}
	}
	for _, rq := range r.NoHeadroom {
		for _, reason := range rq.Reasons {
			noHeadroom = append(noHeadroom, rq.Namespace+": "+reason)
		}
	}

	if len(rows) == 0 {
		out.Line("No SchedulingQuota was found.")
	} else {
		out.Table(2, []string{"NAMESPACE", "QUOTA", "RESOURCE", "LIMIT", "USED", "DISCOUNTED", "RESERVED", "WAITING", "DISCOUNT", "OBSERVED"}, rows)
	}
	out.Section("Not enforced:", unenforced)
	out.Section("Discounted pods:", discounted)
	out.Section("Room kept for replacements:", reserved)
	out.Section("Waiting pods:", waiting)
	out.Section("No headroom, so replacements are refused before any scheduler sees them:", noHeadroom)
	out.Section("Not yet taken up by "+verdict.SchedulerName+" (see kubectl lifeboat check):", unobserved)
	out.Warnings(r.Warnings)
}
