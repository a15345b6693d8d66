package strict

import (
	"reflect"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAQuantityIsBoundedInLengthAndExponent(t *testing.T) {
	for quantity, accepted := range map[string]bool{
		"500m": true, "1E": true, "8Ei": true, "1e99": true, "1e-99": true, "1e+006": true, strings.Repeat("1", 64): true,
		"1e100": false, "1E+100": false, "1e-100": false, "1e0100": false, "1e4294967296": false, strings.Repeat("1", 65): false,
	} {
		err := Decode([]byte(strconv.Quote(quantity)), &resource.Quantity{}, nil)
		if (err == nil) != accepted || err != nil && !strings.Contains(err.Error(), "at most 64 characters, with an exponent from -99 to 99") {
			t.Errorf("%s: got the error %v", quantity, err)
		}
	}
}

func TestCheckStopsOnceItHasEnoughMistakes(t *testing.T) {
	var members []string
	for i := range 100 {
		members = append(members, `"`+strconv.Itoa(i)+`":true`)
	}
	for data, into := range map[string]reflect.Type{
		"{" + strings.Join(members, ",") + "}":       reflect.TypeFor[map[string]int](),
		"[" + strings.Repeat("true,", 100) + "true]": reflect.TypeFor[[]int](),
	} {
		if errs := Check([]byte(data), into, nil); len(errs) != maxErrors+1 {
			t.Errorf("%s: got %d errors, want %d", into, len(errs), maxErrors+1)
		}
	}
}
