//! Small models with their answers, which both the runtime and generated code must give.

/// A model in the IR's text form, and the inputs and outputs of some runs in one session.
pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) text: &'static str,
    pub(crate) runs: &'static [(&'static str, &'static str)],
}

/// Models whose shapes are all known ahead.
pub(crate) const STATIC: &[Case] = &[
    Case {
        name: "stateful",
        text: "
            input %x: float32[2]
            state %total: float32[2] = [10, 20]
            state %last: float32[2]
            %old = copy %last
            %sum = Binary(kind: Add) %x, %total
            %total = copy %sum
            %last = copy %x
            output %sum
            output %old",
        runs: &[
            (
                "float32[2] = [1, 2]",
                "float32[2] = [11, 22]; float32[2] = 0",
            ),
            (
                "float32[2] = [3, 4]",
                "float32[2] = [14, 26]; float32[2] = [1, 2]",
            ),
        ],
    },
    Case {
        name: "branch",
        text: "
            input %c: bool[]
            input %x: float32[2]
            state %count: float32[2] = 1
            %y = if %c, %x {
              input %a: float32
              %product = Binary(kind: Mul) %a, %count
              %count = copy %product
              output %product
            } else {
              input %b: float32
              output %b
            }
            output %y",
        runs: &[
            ("bool[] = 1; float32[2] = [2, 3]", "float32[2] = [2, 3]"),
            ("bool[] = 0; float32[2] = [5, 7]", "float32[2] = [5, 7]"),
            ("bool[] = 1; float32[2] = [2, 3]", "float32[2] = [4, 9]"),
        ],
    },
    Case {
        name: "fibonacci",
        text: "
            input %n: int64[]
            input %go: bool[]
            const %zero: float32[1] = 0
            const %one: float32[1] = 1
            %low, %high = loop 2 %n, %go, %zero, %one {
              input %i: int64
              input %more: bool
              input %a: float32
              input %b: float32
              %sum = Binary(kind: Add) %a, %b
              output %more
              output %b
              output %sum
            }
            output %low
            output %high",
        runs: &[
            ("int64[] = 6; bool[] = 1", "float32[1] = 8; float32[1] = 13"),
            ("int64[] = 0; bool[] = 1", "float32[1] = 0; float32[1] = 1"),
            ("int64[] = -1; bool[] = 1", "float32[1] = 0; float32[1] = 1"),
            ("int64[] = 6; bool[] = 0", "float32[1] = 0; float32[1] = 1"),
        ],
    },
    Case {
        name: "swap",
        text: "
            input %n: int64[]
            input %x: float32[2]
            input %y: float32[2]
            const %yes: bool[] = 1
            %p, %q = loop 2 %n, %yes, %x, %y {
              input %i: int64
              input %go: bool
              input %a: float32
              input %b: float32
              output %go
              output %b
              output %a
            }
            output %p
            output %q",
        runs: &[
            (
                "int64[] = 3; float32[2] = 1; float32[2] = 2",
                "float32[2] = 2; float32[2] = 1",
            ),
            (
                "int64[] = 2; float32[2] = 1; float32[2] = 2",
                "float32[2] = 1; float32[2] = 2",
            ),
        ],
    },
    Case {
        name: "scan",
        text: "
            input %x: float32[2]
            const %n: int64[] = 3
            const %yes: bool[] = 1
            %last, %powers, %rounds = loop 1 %n, %yes, %x, %x {
              input %i: int64
              input %go: bool
              input %power: float32
              input %base: float32
              %next = Binary(kind: Mul) %power, %base
              output %go
              output %next
              output %power
              output %i
            }
            output %last
            output %powers
            output %rounds",
        runs: &[(
            "float32[2] = [2, 3]",
            "float32[2] = [16, 81]; float32[3, 2] = [2, 3, 4, 9, 8, 27]; int64[3] = [0, 1, 2]",
        )],
    },
    Case {
        name: "countdown",
        text: "
            input %x: float32[]
            const %many: int64[] = 1000
            const %yes: bool[] = 1
            const %zero: float32[] = 0
            const %one: float32[] = 1
            %end, %sum = loop 2 %many, %yes, %x, %zero {
              input %i: int64
              input %go: bool
              input %left: float32
              input %total: float32
              %less = Binary(kind: Sub) %left, %one
              %more: bool = Cast %less
              %bigger = loop 1 %i, %yes, %total {
                input %j: int64
                input %again: bool
                input %t: float32
                %u = Binary(kind: Add) %t, %one
                output %again
                output %u
              }
              output %more
              output %less
              output %bigger
            }
            output %sum",
        runs: &[
            ("float32[] = 5", "float32[] = 10"),
            ("float32[] = 1", "float32[] = 0"),
        ],
    },
    Case {
        name: "odd_ports",
        text: r#"
            input %"type": float32[2]
            input %"*/ \"}\n\u{202e}<b>": float32[0]
            const %c: int64[1] = 7
            %"Type" = Unary(Clamp(min: 0.0)) %"type" @"\n}\r// \\"
            output %"Type"
            output %"Type" as scratch
            output %"type"
            output %c as "1""#,
        runs: &[(
            "float32[2] = [-1, 2]; float32[0] = []",
            "float32[2] = [0, 2]; float32[2] = [0, 2]; float32[2] = [-1, 2]; int64[1] = 7",
        )],
    },
];

/// Models in which a shape depends on a value.
pub(crate) const STAGED: &[Case] = &[
    Case {
        name: "reshape",
        text: "
            input %x: float32[4]
            input %to: int64[2]
            state %total: float32[4]
            %sum = Binary(kind: Add) %x, %total
            %folded = Reshape(To) %sum, %to @fold
            %twice = Binary(kind: Add) %folded, %folded
            %total = copy %twice
            output %twice
            output %sum",
        runs: &[
            (
                "float32[4] = 1; int64[2] = [2, 2]",
                "float32[2, 2] = 2; float32[4] = 1",
            ),
            (
                "float32[4] = 1; int64[2] = [1, -1]",
                "float32[1, 4] = 6; float32[4] = 3",
            ),
            (
                "float32[4] = 1; int64[2] = [2, 2]",
                "float32[2, 2] = 14; float32[4] = 7",
            ),
        ],
    },
    Case {
        name: "uneven_branches",
        text: "
            input %c: bool[]
            input %x: float32[2]
            %y = if %c, %x @choose {
              input %a: float32
              %long = Concat(0) %a, %a
              output %long
            } else {
              input %b: float32
              output %b
            }
            %z = Binary(kind: Mul) %y, %y
            output %z
            output %c",
        runs: &[
            (
                "bool[] = 1; float32[2] = [2, 3]",
                "float32[4] = [4, 9, 4, 9]; bool[] = 1",
            ),
            (
                "bool[] = 0; float32[2] = [2, 3]",
                "float32[2] = [4, 9]; bool[] = 0",
            ),
        ],
    },
    Case {
        name: "growing",
        text: "
            input %n: int64[]
            input %x: float32[1]
            state %rounds: float32[1]
            const %yes: bool[] = 1
            %a, %b = loop 2 %n, %yes, %x, %x, %x @grow {
              input %i: int64
              input %go: bool
              input %p: float32
              input %q: float32
              input %step: float32
              %count = Binary(kind: Add) %rounds, %step
              %rounds = copy %count
              %longer = Concat(0) %p, %count
              output %go
              output %q
              output %longer
            }
            %after = copy %rounds
            output %a
            output %b
            output %after",
        runs: &[
            (
                "int64[] = 3; float32[1] = 1",
                "float32[2] = [1, 2]; float32[3] = [1, 1, 3]; float32[1] = 3",
            ),
            (
                "int64[] = 0; float32[1] = 1",
                "float32[1] = 1; float32[1] = 1; float32[1] = 3",
            ),
            (
                "int64[] = 1; float32[1] = 2",
                "float32[1] = 2; float32[2] = [2, 5]; float32[1] = 5",
            ),
        ],
    },
    Case {
        name: "open_scan",
        text: "
            input %n: int64[]
            input %x: float32[2]
            const %yes: bool[] = 1
            %last, %rows = loop 1 %n, %yes, %x @double {
              input %i: int64
              input %go: bool
              input %v: float32
              %next = Binary(kind: Add) %v, %v
              output %go
              output %next
              output %next
            }
            %scaled = Binary(kind: Mul) %rows, %x
            output %last
            output %scaled",
        runs: &[
            (
                "int64[] = 2; float32[2] = [1, 2]",
                "float32[2] = [4, 8]; float32[2, 2] = [2, 8, 4, 16]",
            ),
            (
                "int64[] = 0; float32[2] = [1, 2]",
                "float32[2] = [1, 2]; float32[0, 2] = []",
            ),
        ],
    },
    Case {
        name: "early_exit",
        text: "
            input %x: float32[]
            const %many: int64[] = 100
            const %yes: bool[] = 1
            const %one: float32[] = 1
            %end, %seen = loop 1 %many, %yes, %x @count {
              input %i: int64
              input %go: bool
              input %left: float32
              %less = Binary(kind: Sub) %left, %one
              %more: bool = Cast %less
              output %more
              output %less
              output %left
            }
            output %seen",
        runs: &[
            ("float32[] = 3", "float32[3] = [3, 2, 1]"),
            ("float32[] = 1", "float32[1] = 1"),
        ],
    },
    Case {
        name: "nested",
        text: "
            input %n: int64[]
            input %c: bool[]
            input %x: float32[1]
            const %yes: bool[] = 1
            %y = loop 1 %n, %yes, %x, %c @outer {
              input %i: int64
              input %go: bool
              input %v: float32
              input %double: bool
              %w = if %double, %v, %i {
                input %a: float32
                input %times: int64
                %long = loop 1 %times, %yes, %a {
                  input %j: int64
                  input %again: bool
                  input %t: float32
                  %u = Concat(0) %t, %t
                  output %again
                  output %u
                }
                output %long
              } else {
                input %b: float32
                input %unused: int64
                output %b
              }
              output %go
              output %w
            }
            %z = loop 1 %n, %c, %y, %x {
              input %k: int64
              input %on: bool
              input %s: float32
              input %extra: float32
              %appended = Concat(0) %s, %extra
              output %on
              output %appended
            }
            output %z",
        runs: &[
            ("int64[] = 3; bool[] = 1; float32[1] = 5", "float32[11] = 5"),
            ("int64[] = 3; bool[] = 0; float32[1] = 5", "float32[1] = 5"),
        ],
    },
    Case {
        name: "shaped_by_state",
        text: "
            input %x: float32[2]
            input %next: int64[2]
            state %lengths: int64[2] = [1, 2]
            %y = Reshape(To) %x, %lengths
            %lengths = copy %next
            output %y",
        runs: &[
            ("float32[2] = 3; int64[2] = [2, 1]", "float32[1, 2] = 3"),
            ("float32[2] = 4; int64[2] = [1, 2]", "float32[2, 1] = 4"),
        ],
    },
];

/// Counts its runs, and then fails if its input is no index of the count.
pub(crate) const FAILS_AFTER_AN_UPDATE: &str = "
    input %index: int64[1]
    state %count: int32[1]
    const %one: int32[] = 1
    const %yes: bool[] = 1
    const %once: int64[] = 1
    %next = Binary(kind: Add) %count, %one
    %count = copy %next
    %y = loop 1 %once, %yes, %next, %index {
      input %i: int64
      input %go: bool
      input %v: int32
      input %at: int64
      %picked = Gather(Slices(axis: 0, batch: 0)) %count, %at
      output %go
      output %picked
    }
    output %y";
