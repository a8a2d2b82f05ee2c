#include "go_asm.h"
#include "textflag.h"
#include "scan_amd64.h"

#define STEP   BX
#define CURSOR SI // where the step's text should be
#define BASE   R14
#define VALUES R15
#define SLOT   DX // the value's element of values

// func followSteps(first *step, data []byte, i int, values []scanned) (last *step, end int)
TEXT ·followSteps(SB), NOSPLIT, $0-80
	MOVQ first+0(FP), STEP
	MOVQ data_base+8(FP), BASE
	MOVQ data_len+16(FP), LIMIT
	ADDQ BASE, LIMIT
	MOVQ i+32(FP), CURSOR
	ADDQ BASE, CURSOR
	MOVQ values_base+40(FP), VALUES
	LOAD_STOPS
	JMP  try

differs:
	MOVQ step_other(STEP), STEP

try:
	TESTQ STEP, STEP
	JZ    stop

compare:
	MOVBQZX   step_size(STEP), CX
	LEAQ      (CURSOR)(CX*1), VALUE
	CMPQ      VALUE, LIMIT
	JA        differs
	VMOVDQU   (CURSOR), Y0
	VPCMPEQB  step_text(STEP), Y0, Y0
	VPMOVMSKB Y0, AX
	NOTL      AX
	BZHIL     CX, AX, AX
	JNZ       differs

	MOVLQZX step_value(STEP), SLOT
	TESTQ   SLOT, SLOT
	JZ      noGap
	CMPQ    VALUE, LIMIT
	JAE     stop
	IMULQ   $scanned__size, SLOT
	ADDQ    VALUES, SLOT
	MOVL    (VALUE), AX
	CMPB    AX, $0x22
	JNE     unquoted

	// Go takes a string that begins as one of Debezium's placeholders does: see Decoder.Shortcuts.
	CMPL AX, $0x645f5f22 // "__d
	JEQ  stop
	CMPL AX, $0x39315822 // "X19
	JEQ  stop
	LEAQ 1(VALUE), AFTER
	FIND_STOP(stop)
	CMPB (AFTER), $0x22
	JNE  stop
	INCQ AFTER
	MOVB $const_plainString, located_kind(SLOT)

	// A value that runs past the end leaves no room for the next step's text.
	//
	// Finding a value's end takes some 20 cycles, which the next step waits for. Where its length has
	// been steady, the cursor comes from that instead, so the processor goes on while it checks.
note:
	MOVQ step_length(STEP), CX
	LEAQ (VALUE)(CX*1), CURSOR
	MOVQ step_repeats(STEP), AX
	CMPQ AX, $const_steadyRepeats
	JB   unsteady
	CMPQ CURSOR, AFTER
	JEQ  noted

unsteady:
	INCQ    AX
	XORL    CX, CX
	CMPQ    CURSOR, AFTER
	CMOVQNE CX, AX
	MOVQ    AX, step_repeats(STEP)
	MOVQ    AFTER, CURSOR
	MOVQ    AFTER, CX
	SUBQ    VALUE, CX
	MOVQ    CX, step_length(STEP)

noted:
	SUBQ BASE, VALUE
	MOVL VALUE, located_start(SLOT)
	SUBQ BASE, AFTER
	MOVL AFTER, located_end(SLOT)
	MOVQ step_next(STEP), STEP
	JMP  compare

noGap:
	CMPQ step_next(STEP), $0
	JEQ  stop
	MOVQ VALUE, CURSOR
	MOVQ step_next(STEP), STEP
	JMP  compare

unquoted:
	// One to sixteen digits, with no zero before others. Any other number has no separator after those.
	MOVQ VALUE, AFTER
	CMPB AX, $0x2d
	JNE  digits
	INCQ AFTER

digits:
	COUNT_DIGITS
	JZ   word
	CMPB (AFTER), $0x30
	JNE  counted
	CMPL CX, $1
	JNE  stop

counted:
	ADDQ CX, AFTER
	CMPB (AFTER), $0x2c
	JEQ  separated
	CMPB (AFTER), $0x7d
	JNE  stop

separated:
	JOIN_DIGITS
	MOVQ AX, scanned_magnitude(SLOT)
	MOVB $const_integer, located_kind(SLOT)
	JMP  note

word:
	LEAQ 4(VALUE), AFTER
	MOVB $const_null, located_kind(SLOT)
	CMPL AX, $0x6c6c756e                    // null
	JEQ  note
	MOVB $const_boolean, located_kind(SLOT)
	MOVQ $1, scanned_magnitude(SLOT)
	CMPL AX, $0x65757274                    // true
	JEQ  note
	MOVQ $0, scanned_magnitude(SLOT)
	INCQ AFTER
	CMPL AX, $0x736c6166                    // fals
	JNE  stop
	CMPB 4(VALUE), $0x65
	JEQ  note

stop:
	MOVQ STEP, last+64(FP)
	SUBQ BASE, VALUE
	MOVQ VALUE, end+72(FP)
	VZEROUPPER
	RET

#define SHORTCUT BX
#define SOURCES  SI
#define COLUMNS  R9

// func appendScanned(shortcuts []fieldShortcut, sources []int32, values []scanned, data []byte, into []*column.Vector) fieldSet
TEXT ·appendScanned(SB), NOSPLIT, $0-128
	MOVQ  shortcuts_base+0(FP), SHORTCUT
	MOVQ  sources_base+24(FP), SOURCES
	MOVQ  values_base+48(FP), VALUES
	MOVQ  data_base+72(FP), BASE
	MOVQ  into_base+96(FP), COLUMNS
	VPXOR Y4, Y4, Y4
	XORL  TAKEN, TAKEN
	XORL  FIELD, FIELD
	JMP   check

field:
	MOVLQZX (SOURCES)(FIELD*4), SLOT
	IMULQ   $scanned__size, SLOT
	ADDQ    VALUES, SLOT
	MOVQ    (COLUMNS)(FIELD*8), VECTOR
	MOVBLZX located_kind(SLOT), AX
	CMPL    AX, $const_null
	JBE     null
	CMPB    AX, shortcut_takes(SHORTCUT)
	JNE     next
	MOVLQZX located_start(SLOT), VALUE
	ADDQ    BASE, VALUE
	CMPL    AX, $const_plainString
	JNE     number
	MOVLQZX located_end(SLOT), AFTER
	ADDQ    BASE, AFTER
	APPEND_STRING(next)

appended:
	BTSQ FIELD, TAKEN

next:
	INCQ FIELD
	ADDQ $fieldShortcut__size, SHORTCUT

check:
	CMPQ FIELD, shortcuts_len+8(FP)
	JB   field
	MOVQ TAKEN, ret+120(FP)
	VZEROUPPER
	RET

number:
	MOVQ    scanned_magnitude(SLOT), AX
	MOVBQZX shortcut_bits(SHORTCUT), CX
	SHRXQ   CX, AX, R8
	TESTQ   R8, R8
	JNZ     next
	CMPB    (VALUE), $0x2d
	JNE     signed
	TESTB   $1, CX
	JZ      next
	NEGQ    AX

signed:
	APPEND_WORD(next)
	JMP appended

	// DX becomes the vector's Words or Offsets, and AX the number of the new row.
null:
	CMPB  fieldShortcut_nullable(SHORTCUT), $0
	JEQ   next
	LEAQ  vector_Words(VECTOR), DX
	MOVQ  LEN(DX), AX
	MOVQ  vector_Offsets(VECTOR), VALUE
	TESTQ VALUE, VALUE
	JZ    flag
	LEAQ  vector_Offsets(VECTOR), DX
	MOVQ  LEN(DX), AX
	DECQ  AX

	// Nulls ends at the last NULL, so up to 32 flags after it are cleared.
flag:
	MOVQ    LEN(DX), AFTER
	CMPQ    AFTER, CAP(DX)
	JAE     next
	MOVQ    (vector_Nulls+LEN)(VECTOR), CX
	LEAQ    32(CX), R8
	CMPQ    R8, (vector_Nulls+CAP)(VECTOR)
	JA      next
	CMPQ    AX, R8
	JAE     next
	MOVQ    vector_Nulls(VECTOR), R8
	VMOVDQU Y4, (R8)(CX*1)
	MOVB    $1, (R8)(AX*1)
	INCQ    AX
	MOVQ    AX, (vector_Nulls+LEN)(VECTOR)
	INCQ    LEN(DX)
	TESTQ   VALUE, VALUE
	JNZ     noBytes
	MOVQ    (DX), R8
	MOVQ    $0, (R8)(AFTER*8)
	JMP     appended

noBytes:
	MOVQ (vector_Data+LEN)(VECTOR), CX
	MOVL CX, (VALUE)(AFTER*4)
	JMP  appended
