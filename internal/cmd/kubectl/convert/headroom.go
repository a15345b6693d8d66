package convert

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"lifeboat.dev/lifeboat/internal/text"
)

// limitsAnnotation records, as JSON, the limits of a ResourceQuota that were given headroom.
// A second conversion starts from them, and so does a user who undoes the conversion.
const limitsAnnotation = "lifeboat.dev/limits-before-headroom"

// headroomPercent is the value of --headroom.
type headroomPercent int64

const (
	// defaultHeadroom is enough whatever the pods' sizes: no pod that fits a limit is larger than that limit.
	defaultHeadroom headroomPercent = 100
	maxHeadroom     headroomPercent = 10000
)

func (h *headroomPercent) String() string { return fmt.Sprintf("%d%%", int64(*h)) }
func (h *headroomPercent) Type() string   { return "percent" }

func (h *headroomPercent) Set(value string) error {
	digits, isPercentage := strings.CutSuffix(value, "%")
	percent, err := strconv.ParseInt(digits, 10, 64)
	if !isPercentage || err != nil || percent < 1 || percent > int64(maxHeadroom) {
		return fmt.Errorf("must be a whole percentage from 1%% to %d%%, such as 50%%", maxHeadroom)
	}
	*h = headroomPercent(percent)
	return nil
}

// addTo returns a limit with headroom, rounded up to a millicore, a mebibyte or a whole number.
func (h headroomPercent) addTo(name corev1.ResourceName, limit resource.Quantity) resource.Quantity {
	product := limit.DeepCopy()
	product.Mul(100 + int64(h))
	exact := product.AsDec()
	raised := resource.NewDecimalQuantity(*exact.SetScale(exact.Scale() + 2), limit.Format) // Divided by 100.
	if limitedResource(name) == corev1.ResourceCPU || name == corev1.ResourceLimitsCPU {
		raised.RoundUp(resource.Milli)
		return *raised
	}
	raised.RoundUp(0)
	const mebibyte = 1 << 20
	if excess := raised.Value() % mebibyte; limit.Format == resource.BinarySI && limit.Value()%mebibyte == 0 && excess > 0 {
		raised.Add(*resource.NewQuantity(mebibyte-excess, resource.BinarySI))
	}
	return *raised
}

// addHeadroom raises the ResourceQuota's limits on what the SchedulingQuota limits. It measures from the
// SchedulingQuota and from the limits before any headroom, so a second run adds nothing. It lowers no limit.
func (c *conversion) addHeadroom(before corev1.ResourceList, headroom headroomPercent) error {
	hard, record := c.resourceQuota.Spec.Hard, corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(hard)) {
		current := hard[name]
		base, limited := lowestLimit(c.schedulingQuota.Spec.Hard, name)
		original, known := before[name]
		if known && original.Cmp(current) < 0 {
			record[name] = original
		}
		if !limited || current.IsZero() { // Zero forbids a resource, and admission should go on saying so.
			continue
		}
		if known && original.Cmp(base) > 0 {
			base = original
		}
		if base.AsApproximateFloat64() > math.MaxInt64 {
			return field.Invalid(field.NewPath("spec", "hard").Key(string(name)), field.OmitValueType{}, "is too large to be raised; remove a limit that limits nothing")
		}
		if raised := headroom.addTo(name, base); raised.Cmp(current) > 0 {
			hard[name], record[name] = raised, base
			c.note("Raised in the ResourceQuota: %s to %s, which is %s with %s of headroom.", name, raised.String(), base.String(), headroom.String())
		}
	}
	if len(record) == 0 {
		return nil
	}
	data, err := json.Marshal(record)
	metav1.SetMetaDataAnnotation(&c.resourceQuota.ObjectMeta, limitsAnnotation, string(data))
	return err
}

// limitsBeforeHeadroom returns what an earlier conversion recorded, if there was one.
func limitsBeforeHeadroom(rq *corev1.ResourceQuota) (corev1.ResourceList, error) {
	value, found := rq.Annotations[limitsAnnotation]
	if !found {
		return nil, nil
	}
	path := field.NewPath("metadata", "annotations").Key(limitsAnnotation)
	invalid := field.Invalid(path, text.Shorten(value, 200), `must be limits in JSON, such as {"requests.cpu":"8"}`)
	var written map[corev1.ResourceName]json.RawMessage
	if json.Unmarshal([]byte(value), &written) != nil {
		return nil, invalid
	}
	limits, err := parseLimits(written, path)
	if err != nil {
		return nil, err
	}
	for _, limit := range limits {
		if limit.Sign() < 0 {
			return nil, invalid
		}
	}
	return limits, nil
}

// withLowered returns the limits, with each replaced by its lower value if it has one.
func withLowered(limits, lower corev1.ResourceList) corev1.ResourceList {
	lowered := limits.DeepCopy()
	for name, limit := range limits {
		if value, found := lower[name]; found && value.Cmp(limit) < 0 {
			lowered[name] = value
		}
	}
	return lowered
}
