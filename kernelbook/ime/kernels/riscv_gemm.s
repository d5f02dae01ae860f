# c = a @ w.T, for int8 activations and 4-bit weights, on RISC-V vectors of 256 bits with vmadot.
#
#   kernel(c, a, w, M, N, blocks, has_zero_points), in a0 to a6. M, N and blocks are at least 1.
#
# A block is 32 values of K. Both operands are runs of records, one for each block:
#
#   four rows of a    4 float32 scales, then 4 runs of [4 rows][8 codes]
#   one row of a      1 float32 scale, then 4 runs of [8 codes]
#   16 columns of w   16 float16 scales, perhaps 16 zero points, then 2 halves of
#   (a panel)         [16 columns][8 bytes]. Each byte has a code of one run in its low nibble,
#                     and a code of the next run in its high nibble.
#
# Reading vector code: `vsetvli zero, n, e8, m4` tells the instructions that follow to work on n
# elements of 8 bits, and to treat four registers as one, so that v8 means v8 to v11. With `zero`
# for n, it takes as many as fit. `ta, ma` lets the CPU spoil the other elements, and `tu, mu`
# keeps them.
#
#   t2   the next byte of w         v0, v1      two runs of activations
#   t3   columns left in the row    v4 to v11   two runs of weights, four columns to a register
#   t4   the tile's corner in c     v12 to v15  zero points, one for each of those weights
#   t5   the next byte of a         v16 to v23  one block's int32 sums
#   t6   blocks left in the tile    v24 to v31  the tile's float32 results
#   a7   the block's weight scales  t0, t1      scratch


# vmadot vd, vs1, vs2 multiplies 4 rows of 8 bytes by 4 columns of 8 bytes, and adds the 4x4 int32
# products to vd and the register after it. Few assemblers know it, so this spells out its bits.
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    .equ number_v\n, \n
    .endr
    .macro vmadot vd, vs1, vs2
    .insn 0xe200302b | (number_\vd << 7) | (number_\vs1 << 15) | (number_\vs2 << 20)
    .endm


# Walk over c in tiles of 16 columns: four rows at a time while four are left, then one at a time.
    .text
    .globl kernel
kernel:
    addi    sp, sp, -32
    sd      ra, 0(sp)
    sd      s0, 8(sp)                   # s0: the rows in a tile
    sd      s1, 16(sp)                  # s1: the routine for such a tile
    sd      s2, 24(sp)                  # s2: the halves left in a block
next_rows:
    li      s0, 4
    la      s1, tile_4x16
    bgeu    a3, s0, first_panel
    li      s0, 1
    la      s1, tile_1x16
first_panel:
    mv      t2, a2                      # all of w streams past each group of rows
    mv      t3, a4
    mv      t4, a0
next_panel:
    mv      t5, a1                      # the same activations serve every panel
    mv      t6, a5
    jalr    s1
    addi    t4, t4, 16 * 4
    addi    t3, t3, -16
    bgtz    t3, next_panel

    mv      a1, t5                      # the next rows start where these ended
    mul     t0, s0, a4
    slli    t0, t0, 2
    add     a0, a0, t0
    sub     a3, a3, s0
    bnez    a3, next_rows
    ld      ra, 0(sp)
    ld      s0, 8(sp)
    ld      s1, 16(sp)
    ld      s2, 24(sp)
    addi    sp, sp, 32
    ret


# The integer work of one block, for both tiles: sums = activations x (weights - zero points).
# Four columns make a quad, and quad q gets the 4x4 sums in v16 + 2q and the register after it.
# It is called with `jal t1`, which leaves ra alone.
sum_block:
    vsetvli t0, zero, e32, m8, ta, ma
    vmv.v.i v16, 0
    mv      a7, t2                      # the scales wait until the sums are done
    addi    t2, t2, 16 * 2
    bnez    a6, stored_zero_points
    vsetvli t0, zero, e8, m4, ta, ma
    vmv.v.i v12, 8                      # Q4_0's zero point is always 8
    j       first_half
stored_zero_points:
    # A column's 8 weights fill 64 bits. Widen its zero point to that, and copy it to every byte.
    vsetivli zero, 16, e64, m4, ta, ma
    vle8.v  v0, (t2)
    addi    t2, t2, 16
    vzext.vf8 v12, v0
    li      t0, 0x0101010101010101
    vmul.vx v12, v12, t0

first_half:
    li      s2, 2
next_half:
    # One load brings 16 values of K for all 16 columns.
    vsetvli t0, zero, e8, m4, ta, ma
    vle8.v  v8, (t2)
    addi    t2, t2, 16 * 8
    vand.vi v4, v8, 15                  # low nibbles: the first run
    vsrl.vi v8, v8, 4                   # high nibbles: the second
    vsub.vv v4, v4, v12
    vsub.vv v8, v8, v12

    # A run is 8 bytes for each row. With one row, the rest of the register holds anything.
    slli    t0, s0, 3
    vsetvli zero, t0, e8, m1, ta, ma
    vle8.v  v0, (t5)
    add     t5, t5, t0
    vle8.v  v1, (t5)
    add     t5, t5, t0

    vsetvli t0, zero, e8, m1, tu, mu    # whole registers, set as SpacemiT's own kernel sets them
    vmadot  v16, v0, v4                 # columns 0 to 3
    vmadot  v18, v0, v5                 # columns 4 to 7
    vmadot  v20, v0, v6                 # columns 8 to 11
    vmadot  v22, v0, v7                 # columns 12 to 15
    vmadot  v16, v1, v8                 # and again for the second run
    vmadot  v18, v1, v9
    vmadot  v20, v1, v10
    vmadot  v22, v1, v11
    addi    s2, s2, -1
    bnez    s2, next_half
    jr      t1


# Four rows. The 64 results stay in the order that vmadot gives, [quad][row][column of the quad],
# and the scales are brought into that order to meet them.
tile_4x16:
    vsetvli t0, zero, e32, m8, ta, ma
    vmv.v.i v24, 0
next_block_4x16:
    # The rows' scales, for one quad: v2 and v3 = a a a a b b b b c c c c d d d d.
    vsetivli zero, 4, e32, m1, ta, ma
    vle32.v v4, (t5)
    addi    t5, t5, 4 * 4
    vsetivli zero, 16, e32, m2, ta, ma
    vid.v   v6                          # 0 1 2 3 4 5 ...
    vsrl.vi v6, v6, 2                   # 0 0 0 0 1 1 ...
    vrgather.vv v2, v4, v6

    jal     t1, sum_block

    # The columns' scales. A quad's four float16s are one 64-bit word: repeat it for each row.
    vsetivli zero, 4, e64, m1, ta, ma
    ld      t0, 0(a7)
    vmv.v.x v4, t0
    ld      t0, 8(a7)
    vmv.v.x v5, t0
    ld      t0, 16(a7)
    vmv.v.x v6, t0
    ld      t0, 24(a7)
    vmv.v.x v7, t0
    vsetvli t0, zero, e16, m4, ta, ma
    vfwcvt.f.f.v v8, v4                 # all 64 to float32, in v8 to v15

    # The order of rounding decides the last bits: scale x scale first, then one fused step.
    vsetivli zero, 16, e32, m2, ta, ma
    vfmul.vv v8, v8, v2
    vfmul.vv v10, v10, v2
    vfmul.vv v12, v12, v2
    vfmul.vv v14, v14, v2
    vsetvli t0, zero, e32, m8, ta, ma
    vfcvt.f.x.v v16, v16
    vfmacc.vv v24, v16, v8              # results += sums x scales
    addi    t6, t6, -1
    bnez    t6, next_block_4x16

    # Store only the columns that exist: the last panel may be padded.
    li      t0, 16
    bgeu    t3, t0, 1f
    mv      t0, t3
1:  vsetvli zero, t0, e32, m8, ta, ma
    # Row 0 is elements 0 1 2 3 16 17 18 19 32 ..., so column n is at n + 3 * (n & 12).
    vid.v   v16
    vand.vi v8, v16, 12
    li      t0, 3
    vmacc.vx v16, t0, v8
    mv      t0, t4
    slli    t1, a4, 2                   # the bytes in a row of c
    li      t6, 4
next_row_4x16:
    vrgather.vv v8, v24, v16
    vse32.v v8, (t0)
    vadd.vi v16, v16, 4                 # the next row is 4 elements on
    add     t0, t0, t1
    addi    t6, t6, -1
    bnez    t6, next_row_4x16
    ret


# One row. vmadot still makes four, so three quarters of its work is thrown away.
tile_1x16:
    vsetivli zero, 16, e32, m2, ta, ma
    vmv.v.i v24, 0
next_block_1x16:
    flw     ft0, (t5)                   # the row's scale
    addi    t5, t5, 4

    jal     t1, sum_block

    vsetivli zero, 16, e16, m1, ta, ma
    vle16.v v4, (a7)
    vfwcvt.f.f.v v8, v4                 # the columns' scales

    # Row 0 is the first four sums of each quad. Slide them together, over the unwanted rows.
    vsetivli zero, 16, e32, m2, ta, ma
    vslideup.vi v16, v18, 4
    vslideup.vi v16, v20, 8
    vslideup.vi v16, v22, 12
    vfmul.vf v8, v8, ft0
    vfcvt.f.x.v v16, v16
    vfmacc.vv v24, v16, v8
    addi    t6, t6, -1
    bnez    t6, next_block_1x16

    # `vsetvli` may grant fewer than 16 when asked for 17 to 31, so ask for no more than 16.
    li      t0, 16
    bgeu    t3, t0, 1f
    mv      t0, t3
1:  vsetvli zero, t0, e32, m2, ta, ma
    vse32.v v24, (t4)
    ret
