#include "go_asm.h"
#include "textflag.h"

#define SEEN   R8
#define SRC    SI
#define OUT    DI  // a pointer
#define I      BX
#define DONE   R9
#define LAST   R10
#define OFFSET R11
#define FROM   R12 // SRC less OFFSET
#define END    DX

// PUT_MORE is putMore. One byte or none is usual, and takes no branch.
#define PUT_MORE(length, again, last) \
	LEAQ -15(length), AX; \
again: \
	CMPQ AX, $255; \
	JLT  last; \
	MOVB $255, (OUT); \
	INCQ OUT; \
	SUBQ $255, AX; \
	JMP  again; \
last: \
	MOVB AX, (OUT); \
	SARQ $63, AX; \
	LEAQ 1(OUT)(AX*1), OUT

// SAME sets AX to how many of the 32 bytes at an index match, and the carry if all do.
#define SAME(index) \
	VMOVDQU   (SRC)(index*1), Y0; \
	VPCMPEQB  (FROM)(index*1), Y0, Y0; \
	VPMOVMSKB Y0, AX; \
	NOTL      AX; \
	TZCNTL    AX, AX

// func putMatchesAVX2(e *lz4Encoder, dst, src []byte) (out, done int)
TEXT ·putMatchesAVX2(SB), NOSPLIT, $0-72
	MOVQ e+0(FP), SEEN
	MOVQ dst_base+8(FP), OUT
	MOVQ src_base+32(FP), SRC
	MOVQ src_len+40(FP), LAST
	SUBQ $const_lz4Margin, LAST
	MOVQ $const_firstFactor, R14
	MOVQ $const_secondFactor, R15
	XORL I, I
	XORL DONE, DONE
	JMP  search

miss:
	MOVQ I, AX
	SUBQ DONE, AX
	SHRQ $const_skipBits, AX
	LEAQ const_searchStep(I)(AX*1), I

search:
	CMPQ    I, LAST
	JGE     finish
	MOVQ    (SRC)(I*1), AX
	MOVQ    (const_minMatch-8)(SRC)(I*1), CX
	IMULQ   R14, AX
	IMULQ   R15, CX
	ADDQ    CX, AX
	SHRQ    $(64-const_hashBits), AX
	MOVWLZX lz4Encoder_seen(SEEN)(AX*2), CX
	MOVW    I, lz4Encoder_seen(SEEN)(AX*2)
	MOVL    I, OFFSET
	SUBL    CX, OFFSET
	ANDL    $0xffff, OFFSET
	JZ      miss
	LEAQ    8(OFFSET), AX
	CMPQ    AX, I
	JGT     miss
	MOVQ    SRC, FROM
	SUBQ    OFFSET, FROM
	SAME(I)
	LEAQ    (I)(AX*1), END
	JCS     extend
	CMPL    AX, $const_minMatch
	JLT     miss

matched:
	// The match may have begun up to eight bytes earlier.
	MOVQ    -8(SRC)(I*1), AX
	XORQ    -8(FROM)(I*1), AX
	LZCNTQ  AX, AX
	SHRL    $3, AX
	SUBQ    AX, I
	CMPQ    I, DONE
	CMOVQLT DONE, I

	LEAQ    -4(END), R13
	SUBQ    I, R13       // the match's length, less four
	SUBQ    DONE, I      // the number of literals
	MOVL    $15, AX
	MOVL    AX, CX
	CMPQ    I, AX
	CMOVQLT I, AX
	CMPQ    R13, CX
	CMOVQLT R13, CX
	SHLL    $4, AX
	ORL     CX, AX
	MOVB    AX, (OUT)
	INCQ    OUT
	PUT_MORE(I, moreLiterals, lastOfLiterals)

	ADDQ SRC, DONE
	XORL AX, AX

copy:
	VMOVDQU (DONE)(AX*1), Y0
	VMOVDQU Y0, (OUT)(AX*1)
	ADDQ    $32, AX
	CMPQ    AX, I
	JLT     copy

	MOVW OFFSET, (OUT)(I*1)
	LEAQ 2(OUT)(I*1), OUT
	PUT_MORE(R13, moreMatch, lastOfMatch)
	MOVQ END, I
	MOVQ END, DONE
	JMP  search

extend:
	CMPQ END, LAST
	JGE  matched
	SAME(END)
	LEAQ (END)(AX*1), END
	JCS  extend
	JMP  matched

finish:
	SUBQ dst_base+8(FP), OUT
	MOVQ OUT, out+56(FP)
	MOVQ DONE, done+64(FP)
	VZEROUPPER
	RET
