#include "go_asm.h"
#include "textflag.h"
#include "scan_amd64.h"

#define PREVIOUS BX  // the last label taken
#define CURSOR   SI  // the byte after its member's comma
#define LABEL    DX  // the label being tried

// CHECK_SEPARATOR stops unless a comma or a closing brace follows the value.
#define CHECK_SEPARATOR(ok) \
	CMPQ AFTER, LIMIT; \
	JAE  stop; \
	CMPB (AFTER), $0x2c; \
	JEQ  ok; \
	CMPB (AFTER), $0x7d; \
	JNE  stop; \
ok:

// FIND_VECTOR sets FIELD and VECTOR, if the label has a shortcut for the kind in R8 and
// the caller gave columns. It stops at a field that the event has had already.
#define FIND_VECTOR \
	CMPB    R8, (label_shortcut+shortcut_takes)(LABEL); \
	JNE     locate; \
	MOVBQZX (label_shortcut+shortcut_field)(LABEL), FIELD; \
	CMPQ    FIELD, into_len+72(FP); \
	JAE     locate; \
	BTQ     FIELD, TAKEN; \
	JCS     stop; \
	MOVQ    into_base+64(FP), VECTOR; \
	MOVQ    (VECTOR)(FIELD*8), VECTOR

// func followLabels(previous *label, data []byte, i int, found []located, into []*column.Vector, taken *fieldSet) (last *label, end int, closed bool)
TEXT ·followLabels(SB), NOSPLIT, $0-113
	MOVQ         previous+0(FP), PREVIOUS
	MOVQ         data_base+8(FP), CURSOR
	MOVQ         data_len+16(FP), LIMIT
	ADDQ         CURSOR, LIMIT
	ADDQ         i+32(FP), CURSOR
	MOVQ         taken+88(FP), AX
	MOVQ         (AX), TAKEN
	MOVB         $0, closed+112(FP)
	LOAD_STOPS

member:
	MOVQ  label_next(PREVIOUS), LABEL
	TESTQ LABEL, LABEL
	JZ    stop
	CMPB  label_simple(LABEL), $0
	JEQ   stop

	// There must be room for the label, a value and a separator.
	MOVBQZX   label_size(LABEL), CX
	LEAQ      (CURSOR)(CX*1), VALUE
	LEAQ      1(VALUE), AFTER
	CMPQ      AFTER, LIMIT
	JAE       stop
	VMOVDQU   (CURSOR), Y0
	VPCMPEQB  label_text(LABEL), Y0, Y0
	VPMOVMSKB Y0, AX
	NOTL      AX
	BZHIL     CX, AX, AX
	JNZ       stop

	CMPB (VALUE), $0x22
	JEQ  quoted
	CMPB (VALUE), $0x20
	JNE  number
	INCQ VALUE
	INCQ AFTER
	CMPB (VALUE), $0x22
	JNE  number

	// Go takes a string that begins as one of Debezium's placeholders does: see Decoder.Shortcuts.
quoted:
	CMPL (VALUE), $0x645f5f22 // "__d
	JEQ  stop
	CMPL (VALUE), $0x39315822 // "X19
	JEQ  stop
	FIND_STOP(stop)
	CMPB (AFTER), $0x22
	JNE  stop
	INCQ AFTER
	CHECK_SEPARATOR(stringSeparated)
	MOVL $const_plainString, R8
	FIND_VECTOR

	APPEND_STRING(stop)

appended:
	BTSQ FIELD, TAKEN

next:
	MOVQ LABEL, PREVIOUS
	LEAQ 1(AFTER), CURSOR
	CMPB (AFTER), $0x2c
	JEQ  member
	MOVB $1, closed+112(FP)

stop:
	MOVQ taken+88(FP), AX
	MOVQ TAKEN, (AX)
	MOVQ PREVIOUS, last+96(FP)
	SUBQ data_base+8(FP), CURSOR
	MOVQ CURSOR, end+104(FP)
	VZEROUPPER
	RET

number:
	// One to sixteen digits, with no zero before others. A longer number has no separator.
	MOVQ VALUE, AFTER
	CMPB (AFTER), $0x2d
	JNE  digits
	INCQ AFTER

digits:
	COUNT_DIGITS
	JZ        stop
	CMPB      (AFTER), $0x30
	JNE       counted
	CMPL      CX, $1
	JNE       stop

counted:
	ADDQ CX, AFTER
	CHECK_SEPARATOR(numberSeparated)
	MOVL $const_integer, R8
	FIND_VECTOR

	JOIN_DIGITS

	MOVBQZX (label_shortcut+shortcut_bits)(LABEL), CX
	SHRXQ   CX, AX, R8
	TESTQ   R8, R8
	JNZ     stop
	CMPB    (VALUE), $0x2d
	JNE     signed
	TESTB   $1, CX
	JZ      stop
	NEGQ    AX

signed:
	APPEND_WORD(stop)
	JMP  appended

locate:
	// A value of kind R8 goes into found, unless a better match is there. If its field
	// has been appended, Go must take that back.
	CMPB    (label_shortcut+shortcut_takes)(LABEL), $const_missing
	JEQ     note
	MOVBQZX (label_shortcut+shortcut_field)(LABEL), FIELD
	BTQ     FIELD, TAKEN
	JCS     stop

note:
	MOVLQSX label_slot(LABEL), AX
	IMULQ   $located__size, AX
	ADDQ    found_base+40(FP), AX
	MOVBLZX label_match(LABEL), CX
	CMPB    CX, located_match(AX)
	JB      next
	MOVB    CX, located_match(AX)
	MOVB    R8, located_kind(AX)
	SUBQ    data_base+8(FP), VALUE
	MOVL    VALUE, located_start(AX)
	MOVQ    AFTER, CX
	SUBQ    data_base+8(FP), CX
	MOVL    CX, located_end(AX)
	JMP     next
