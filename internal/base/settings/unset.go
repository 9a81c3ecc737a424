package settings

// ZeroIsUnset is for a number that is worked out unless it is given. The field's 0, which the
// setting must not accept, is shown as no value.
func (s Setting) ZeroIsUnset() Setting {
	get := s.Get
	s.Get = func() string {
		if value := get(); value != "0" {
			return value
		}
		return ""
	}
	return s
}
