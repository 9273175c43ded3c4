//===- UlpwisePass.cpp - Cheaper floating-point division on GPUs ----------===//
//
// Written by `ulpwise export --to llvm-pass`. Each fold is a proved rule: it
// fires where its guard is known to hold and where it is cheaper than the back
// end's own expansion. The first that fires wins, so the best come first.
//
//   opt -load-pass-plugin=./UlpwisePass.so -passes=ulpwise -pass-remarks=ulpwise
//   clang -O3 -fpass-plugin=./UlpwisePass.so -Rpass=ulpwise
//
// The rules that were left out are listed at the end.
//
//===----------------------------------------------------------------------===//

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/KnownFPClass.h"
#include "llvm/Transforms/Utils/Local.h"
#include <cmath>

#define DEBUG_TYPE "ulpwise"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace {

/// A chip has the bit of its instruction set, and its own if it is known.
enum : unsigned {
  AMDGPU = 1u << 0,
  NVPTX = 1u << 1,
{% for chip in chips %}
  {{ chip.symbol }} = 1u << {{ loop.index + 1 }},
{% endfor %}
};

unsigned chipOf(const Function &F) {
  const Triple &T = F.getParent()->getTargetTriple();
  if (!T.isAMDGCN() && !T.isNVPTX())
    return 0;
  StringRef Name = F.getFnAttribute("target-cpu").getValueAsString();
  unsigned Own = StringSwitch<unsigned>(T.isNVPTX() ? Name.rtrim("af") : Name)
{% for chip in chips %}
                     .Case("{{ chip.name }}", {{ chip.symbol }})
{% endfor %}
                     .Default(0);
  if (T.isNVPTX())
    return NVPTX | Own;
  // Chips before gfx9 need workarounds that only the back end has.
  return Own || Name.starts_with("gfx9") || Name.starts_with("gfx1") ? AMDGPU | Own : 0;
}

double real(const ConstantFP *C) { return C->getValueAPF().convertToDouble(); }

/// The error that !fpmath or afn allows a division or a square root.
double ulps(const Instruction *I) {
  double Stated = cast<FPMathOperator>(I)->getFPAccuracy();
  double Approximate = I->getOpcode() == Instruction::FDiv ? 2.5 : 3.0;
  return I->hasApproxFunc() ? std::max(Stated, Approximate) : Stated;
}

[[maybe_unused]] bool isBetween(double X, double Low, double High) {
  return Low <= X && X <= High;
}

[[maybe_unused]] bool isPowerOfTwo(double X) {
  int Exponent;
  return std::frexp(std::abs(X), &Exponent) == 0.5;
}

bool isSqrt(const Value *V) { return match(V, m_Sqrt(m_Value())); }

/// A root that is within a factor of two of the real one.
bool isPlainSqrt(const Value *V) {
  return isSqrt(V) && !cast<Instruction>(V)->hasAllowReassoc() &&
         ulps(cast<Instruction>(V)) <= 64;
}

/// No pattern reaches more operations deep.
constexpr unsigned Depth = {{ depth }};

/// The builder would fold such an operand without regard to the denormal mode.
bool foldsUnflushed(const Value *V, unsigned Levels) {
  if (auto *C = dyn_cast<ConstantFP>(V))
    return C->getValueAPF().isDenormal();
  auto *I = dyn_cast<Instruction>(V);
  return isa<UndefValue>(V) ||
         (Levels && I && isa<BinaryOperator, IntrinsicInst>(I) &&
          any_of(I->operands(), [&](Value *Operand) {
            return foldsUnflushed(Operand, Levels - 1);
          }));
}

bool isUnit(const Value *V) {
  auto *C = dyn_cast<ConstantFP>(V);
  return C && std::abs(real(C)) == 1.0;
}

/// The value under any changes of sign.
Value *stripSign(Value *V) {
  Value *Operand;
  while (match(V, m_CombineOr(m_FNeg(m_Value(Operand)), m_FAbs(m_Value(Operand)))))
    V = Operand;
  return V;
}

bool isSum(const Value *V) {
  return match(V, m_CombineOr(m_FAdd(m_Value(), m_Value()), m_FSub(m_Value(), m_Value())));
}

bool isProduct(const Value *V) { return match(V, m_FMul(m_Value(), m_Value())); }

/// Whether `I` is correctly rounded, with no flag but `contract` that allows another rounding.
bool isExact(const Instruction *I) {
  return ulps(I) == 0 && !I->hasAllowReassoc() && !I->hasAllowReciprocal();
}

/// Whether one of LLVM's folds could combine the last operation of `V` with a user.
bool isCombinable(Value *V) {
  Value *A, *B;
  V = stripSign(V);
  if (match(V, m_CombineOr(m_FCanonicalize(m_Value(A)), m_CopySign(m_Value(A), m_Value()))))
    return isCombinable(A);
  if (match(V, m_Select(m_Value(), m_Value(A), m_Value(B))))
    return isa<SelectInst>(A) || isa<SelectInst>(B) || isCombinable(A) || isCombinable(B);
  return isSum(V) || isProduct(V) || match(V, m_Intrinsic<Intrinsic::fma>());
}

/// The values that may reach an instruction with `reassoc`, a conversion to 16
/// bits, or code outside `F`. LLVM combines those with their operands whatever
/// the operands' flags, and later passes may remove anything in between.
SetVector<Value *> findExposedValues(Function &F) {
  SetVector<Value *> Exposed;
  SmallVector<Value *> Stored;
  bool ExposesMemory = F.getCallingConv() != CallingConv::AMDGPU_KERNEL &&
                       F.getCallingConv() != CallingConv::PTX_Kernel;
  for (Instruction &I : instructions(F)) {
    bool CallsFunction = isa<CallBase>(I) && !isa<IntrinsicInst>(I) &&
                         !cast<CallBase>(I).isInlineAsm();
    bool Narrows = isa<FPTruncInst, IntrinsicInst>(I) &&
                   I.getType()->getScalarSizeInBits() == 16;
    if (CallsFunction || Narrows || isa<ReturnInst>(I) ||
        (isa<FPMathOperator>(I) && I.hasAllowReassoc()))
      Exposed.insert(I.op_begin(), I.op_end());
    if (I.mayWriteToMemory())
      Stored.append(I.op_begin(), I.op_end());
    ExposesMemory |= CallsFunction;
  }
  auto ExposeMemory = [&] { Exposed.insert_range(std::exchange(Stored, {})); };
  if (ExposesMemory)
    ExposeMemory();
  for (unsigned Index = 0; Index < Exposed.size(); ++Index) {
    auto *I = dyn_cast<Instruction>(Exposed[Index]);
    if (I && I->mayReadFromMemory())
      ExposeMemory();
    if (I && !isa<CmpInst, FPToSIInst, FPToUIInst, LoadInst>(I))
      Exposed.insert(I->op_begin(), I->op_end());
  }
  return Exposed;
}

/// The products that compete with another for one sum. The back end fuses the
/// one with fewer uses, so a further use of either could change the sum's bits.
SmallPtrSet<Value *, 8> findCompetingProducts(Function &F) {
  SmallPtrSet<Value *, 8> Products;
  for (Instruction &I : instructions(F)) {
    if (!isSum(&I))
      continue;
    Value *A = stripSign(I.getOperand(0)), *B = stripSign(I.getOperand(1));
    if (isProduct(A) && isProduct(B))
      Products.insert({A, B});
  }
  return Products;
}

/// Whether the back end may fuse a sum in `Block` with an earlier block's product.
/// NVPTX does so only if the block is short enough to hoist the sum from.
bool hasSpeculatedSum(BasicBlock &Block) {
  auto IsEarlierProduct = [&](Value *V) {
    auto *Product = dyn_cast<Instruction>(stripSign(V));
    return Product && isProduct(Product) && Product->getParent() != &Block;
  };
  return Block.getSinglePredecessor() && hasNItemsOrLess(Block, 32) &&
         any_of(Block, [&](Instruction &I) {
           return isSum(&I) && any_of(I.operands(), IsEarlierProduct);
         });
}

/// AMDGPU contracts 1 / sqrt(x) in half and double, which gives other bits than two roundings.
bool contractsIntoRsq(Value *V) {
  Value *Numerator, *Divisor;
  return match(V, m_FDiv(m_Value(Numerator), m_Value(Divisor))) && isUnit(Numerator) &&
         match(stripSign(Divisor), m_Intrinsic<Intrinsic::sqrt>()) &&
         cast<Instruction>(V)->hasAllowContract() && !V->getType()->getScalarType()->isFloatTy();
}

/// NVPTX merges 1 / sqrt.approx(x) into one instruction, which no rule beats.
bool mergesIntoRsqrt(Instruction *I) {
  return I->getOpcode() == Instruction::FDiv && isUnit(I->getOperand(0)) &&
         match(stripSign(I->getOperand(1)),
               m_CombineOr(m_Intrinsic<Intrinsic::nvvm_sqrt_approx_f>(),
                           m_Intrinsic<Intrinsic::nvvm_sqrt_approx_ftz_f>()));
}

/// Whether `V` compiles to a lone `rcp.approx.ftz` on NVPTX.
bool isBareReciprocal(Value *V) {
  auto *I = dyn_cast<Instruction>(V);
  return I && (match(I, m_Intrinsic<Intrinsic::nvvm_rcp_approx_ftz_f>()) ||
               (I->getOpcode() == Instruction::FDiv && I->hasApproxFunc() &&
                isUnit(I->getOperand(0))));
}

/// Whether `V` is `x + 1` or `x - 1` with `ninf`, over which the back end distributes a product.
bool isFiniteUnitSum(Value *V) {
  auto *I = dyn_cast<Instruction>(V);
  return I && isSum(I) && I->hasNoInfs() && any_of(I->operands(), isUnit);
}

/// Whether later passes may replace `V` by another value: they inline calls, forward
/// stores, and remove a `freeze`, a phi, a select or a factor of 1.
bool mayBeForwarded(Value *V) {
  if (auto *Operation = dyn_cast<BinaryOperator>(V))
    return !isSum(V) && any_of(Operation->operands(), isUnit);
  return !isa<Constant, IntrinsicInst, UIToFPInst, SIToFPInst>(V) ||
         match(V, m_Intrinsic<Intrinsic::arithmetic_fence>());
}

/// The kinds of instruction that a value for which `mayBeForwarded` holds may turn out to be.
struct HiddenDefinitions {
  bool Reciprocal = false, UnitSum = false;

  /// Scans `F`, and each function that inlining may merge with it.
  explicit HiddenDefinitions(Function &F) {
    SetVector<Function *> Related;
    Related.insert(&F);
    for (unsigned Index = 0; Index < Related.size(); ++Index) {
      for (User *Reference : Related[Index]->users())
        if (auto *I = dyn_cast<Instruction>(Reference); I && !Related[Index]->isDeclaration())
          Related.insert(I->getFunction());
      for (Instruction &I : instructions(*Related[Index])) {
        Reciprocal |= isBareReciprocal(&I);
        UnitSum |= isFiniteUnitSum(&I);
        if (auto *Call = dyn_cast<CallBase>(&I); Call && Call->getCalledFunction())
          Related.insert(Call->getCalledFunction());
      }
    }
  }
};

bool setsMode(const CallBase &Call) {
  if (auto *Assembly = dyn_cast<InlineAsm>(Call.getCalledOperand())) {
    StringRef Text = Assembly->getAsmString();
    return Text.contains("s_setreg") || Text.contains("s_round_mode") ||
           Text.contains("s_denorm_mode");
  }
  return is_contained({Intrinsic::ID(Intrinsic::set_rounding), Intrinsic::ID(Intrinsic::set_fpenv),
                       Intrinsic::ID(Intrinsic::set_fpmode), Intrinsic::ID(Intrinsic::amdgcn_s_setreg)},
                      Call.getIntrinsicID());
}

/// Whether `F` may run in another rounding or denormal mode than it states: an
/// AMDGPU kernel sets the mode of all that it calls, and a change outlasts a return.
bool mayRunInOtherMode(Function &F) {
  SetVector<Function *> Related;
  Related.insert(&F);
  for (unsigned Index = 0; Index < Related.size(); ++Index) {
    Function *Caller = Related[Index];
    for (const fltSemantics *Format : {&APFloat::IEEEsingle(), &APFloat::IEEEdouble()})
      if (Caller->getCallingConv() == CallingConv::AMDGPU_KERNEL &&
          F.getDenormalMode(*Format) != DenormalMode::getDynamic() &&
          F.getDenormalMode(*Format) != Caller->getDenormalMode(*Format))
        return true;
    for (User *Reference : Caller->users())
      if (auto *I = dyn_cast<Instruction>(Reference))
        Related.insert(I->getFunction());
  }
  for (unsigned Index = 0; Index < Related.size(); ++Index)
    for (Instruction &I : instructions(*Related[Index]))
      if (auto *Call = dyn_cast<CallBase>(&I)) {
        if (setsMode(*Call))
          return true;
        if (Function *Callee = Call->getCalledFunction())
          Related.insert(Callee);
      }
  return false;
}

/// These round once, and give null unless the result is a normal number.
Constant *ifNormal(LLVMContext &Context, const APFloat &X) {
  return X.isNormal() ? ConstantFP::get(Context, X) : nullptr;
}
[[maybe_unused]] Constant *quotient(const ConstantFP *A, const ConstantFP *B) {
  return ifNormal(A->getContext(), A->getValueAPF() / B->getValueAPF());
}
[[maybe_unused]] Constant *product(const ConstantFP *A, const ConstantFP *B) {
  return ifNormal(A->getContext(), A->getValueAPF() * B->getValueAPF());
}

/// What a fold may ask about one instruction, and what it builds with.
struct Site {
  /// It sets no flag and no !fpmath, so that nothing can loosen the sequence.
  IRBuilder<> Builder;
  const DataLayout &Layout;
  unsigned Chip;
  HiddenDefinitions Hidden;
  /// The denormal mode of the instruction's type. In any other, both are false.
  bool Keeps, Flushes;
  /// The back end may then drop a test for a NaN that a sequence makes itself.
  bool AssumesNoNaN;
  /// NVPTX flushes in half arithmetic whenever f32 flushes.
  bool FlushesHalvesAnyway;

  Site(Instruction *I, unsigned Chip, HiddenDefinitions Hidden)
      : Builder(I), Layout(I->getDataLayout()), Chip(Chip), Hidden(Hidden) {
    const Function &F = *I->getFunction();
    DenormalMode Mode = F.getDenormalMode(I->getType()->getFltSemantics());
    Keeps = Mode == DenormalMode::getIEEE();
    // NVPTX has no mode but that of f32.
    Flushes = Mode == DenormalMode::getPreserveSign() &&
              (on(AMDGPU) || I->getType()->isFloatTy());
    AssumesNoNaN = F.getFnAttribute("no-nans-fp-math").getValueAsBool();
    FlushesHalvesAnyway =
        on(NVPTX) && F.getDenormalMode(APFloat::IEEEsingle()).Output ==
                         DenormalMode::PreserveSign;
  }

  bool on(unsigned Chips) const { return Chip & Chips; }

  bool isNever(Value *V, FPClassTest Classes) const {
    Value *Integer;
    if (match(V, m_CombineOr(m_UIToFP(m_Value(Integer)), m_SIToFP(m_Value(Integer)))) &&
        isKnownNonZero(Integer, Layout))
      Classes &= ~fcZero;
    return computeKnownFPClass(V, Layout, Classes).isKnownNever(Classes);
  }

  /// Bounds on the magnitude of a value, where it is finite and not zero.
  double least(Value *V) const {
    if (auto *C = dyn_cast<ConstantFP>(V))
      return C->getValueAPF().isFiniteNonZero() ? std::abs(real(C)) : HUGE_VAL;
    if (isa<UIToFPInst, SIToFPInst>(V))
      return 1.0;
    const fltSemantics &Format = V->getType()->getFltSemantics();
    if (isPlainSqrt(V))
      return std::sqrt(APFloat::getSmallest(Format).convertToDouble()) / 2;
    return (isNever(V, fcSubnormal) ? APFloat::getSmallestNormalized(Format)
                                    : APFloat::getSmallest(Format))
        .convertToDouble();
  }
  double most(Value *V) const {
    if (auto *C = dyn_cast<ConstantFP>(V))
      return C->getValueAPF().isFiniteNonZero() ? std::abs(real(C)) : 0.0;
    double Largest =
        APFloat::getLargest(V->getType()->getFltSemantics()).convertToDouble();
    if (isa<UIToFPInst, SIToFPInst>(V)) {
      Type *From = cast<CastInst>(V)->getSrcTy();
      return std::min(Largest, std::ldexp(1.0, From->getScalarSizeInBits()));
    }
    return isPlainSqrt(V) ? std::sqrt(Largest) * 2 : Largest;
  }

  ConstantFP *constant(Type *Ty, double X) {
    return cast<ConstantFP>(ConstantFP::get(Ty, X));
  }
  ConstantFP *f16(double X) { return constant(Builder.getHalfTy(), X); }
  ConstantFP *f32(double X) { return constant(Builder.getFloatTy(), X); }
  ConstantFP *f64(double X) { return constant(Builder.getDoubleTy(), X); }

  Value *call(Intrinsic::ID ID, ArrayRef<Value *> Operands) {
    return Builder.CreateIntrinsic(Operands[0]->getType(), ID, Operands);
  }

  /// The bare instructions. In f32 they flush in every mode.
  Value *rcp(Value *X) {
    return on(AMDGPU) ? call(Intrinsic::amdgcn_rcp, X)
                      : call(Intrinsic::nvvm_rcp_approx_ftz_f, hideReciprocal(X));
  }
  /// `X`, plus -0 if it may be a bare reciprocal: ptxas replaces rcp(rcp(x)) by x.
  Value *hideReciprocal(Value *X) {
    bool IsBare = isBareReciprocal(stripSign(X)) ||
                  (Hidden.Reciprocal && mayBeForwarded(stripSign(X)));
    return IsBare ? Builder.CreateFAdd(X, fenced(ConstantFP::getNegativeZero(X->getType()))) : X;
  }
  Value *rsq(Value *X) {
    return on(AMDGPU) ? call(Intrinsic::amdgcn_rsq, X)
                      : call(Intrinsic::nvvm_rsqrt_approx_ftz_f, X);
  }
  /// NVPTX would turn any 1 / sqrt.approx(x) into rsqrt.approx(x).
  Value *sqrt(Value *X) {
    return on(AMDGPU) ? call(Intrinsic::amdgcn_sqrt, X)
                      : fenced(call(Intrinsic::nvvm_sqrt_approx_ftz_f, X));
  }

  /// `X` as a value that LLVM cannot combine with a user. On AMDGPU the intrinsic
  /// does not compile if a computed `X` is uniform. There `softwqm` serves: it is a
  /// copy that keeps a uniform value uniform, which inline assembly would not.
  Value *fenced(Value *X) {
    return call(on(AMDGPU) && !isa<Constant>(X) ? Intrinsic::ID(Intrinsic::amdgcn_softwqm)
                                                : Intrinsic::ID(Intrinsic::arithmetic_fence),
                X);
  }

  /// A * B as an fma, which not even ptxas fuses with a sum.
  Value *fuseProduct(Value *A, Value *B) {
    return call(Intrinsic::fma, {A, B, fenced(ConstantFP::getNegativeZero(A->getType()))});
  }

  /// A product that the back end neither distributes over `x + 1`, as it does if
  /// a factor has `ninf`, nor merges with one that it would have fused.
  Value *multiply(Value *A, Value *B) {
    auto HasNoInfs = [](Value *V) {
      auto *Operator = dyn_cast<FPMathOperator>(stripSign(V));
      return Operator && Operator->hasNoInfs();
    };
    auto AddsUnit = [](Value *V) {
      auto *I = dyn_cast<Instruction>(stripSign(V));
      return I && any_of(I->operands(), isUnit);
    };
    Value *Variable = isa<Constant>(A) ? B : A;
    bool HasDuplicate = !isa<Constant>(Variable) && any_of(Variable->users(), [&](User *Other) {
      return match(Other, m_c_FMul(m_Specific(A), m_Specific(B))) && any_of(Other->users(), isSum);
    });
    // On NVPTX the back end also merges products through a phi.
    HasDuplicate |= on(NVPTX) && isa<PHINode>(Variable);
    if (HasDuplicate || ((HasNoInfs(A) || HasNoInfs(B)) && (AddsUnit(A) || AddsUnit(B))))
      return fuseProduct(A, B);
    auto Hide = [&](Value *V) {
      return Hidden.UnitSum && mayBeForwarded(stripSign(V)) ? fenced(V) : V;
    };
    Value *First = Hide(A);
    return Builder.CreateFMul(First, Hide(B));
  }

  /// AMDGPU would merge a product or an fma and its narrowing into
  /// v_fma_mixlo_f16, which rounds once and turns a product of -0 into +0.
  Value *narrow(Value *X) {
    return Builder.CreateFPTrunc(on(AMDGPU) && isCombinable(X) ? fenced(X) : X,
                                 Builder.getHalfTy());
  }

  /// `Result`, which replaces `I`, with the barrier that it needs from its users.
  Value *protect(Instruction *I, Value *Result, bool IsExposed) {
    Value *A, *B;
    if (on(NVPTX) && !I->hasApproxFunc() && isBareReciprocal(stripSign(Result)))
      Result = hideReciprocal(Result);
    // Under -ffp-contract=fast any product is fused with a sum.
    if (isExact(I) && match(Result, m_FMul(m_Value(A), m_Value(B)))) {
      Value *Fused = fuseProduct(A, B);
      RecursivelyDeleteTriviallyDeadInstructions(std::exchange(Result, Fused));
    }
    bool AllowsFolds = I->hasAllowReassoc() && I->hasApproxFunc() &&
                       I->hasNoSignedZeros() && I->hasAllowContract();
    return IsExposed && !AllowsFolds && isCombinable(Result) ? fenced(Result) : Result;
  }
};

{% for fold in folds %}
{{ fold.code }}
{% endfor %}
struct Fold {
  const char *Rule;
  unsigned Bits;
  Value *(*Apply)(Instruction *, Site &);
};

const Fold Folds[] = {
{% for fold in folds %}
    {"{{ fold.rule }}", {{ fold.type[1:] }}, {{ fold.function }}},
{% endfor %}
};

class Rewriter {
  Function &F;
  OptimizationRemarkEmitter &Remarks;
  unsigned Chip;
  /// Whether the instruction that is being rewritten is among the exposed values.
  bool IsExposed = false;
  std::optional<HiddenDefinitions> Hidden;

  /// The new value of a scalar division or square root, or null.
  Value *scalar(Instruction *I) {
    if (foldsUnflushed(I, Depth) || mergesIntoRsqrt(I))
      return nullptr;
    Site S(I, Chip, *Hidden);
    for (const Fold &Candidate : Folds) {
      if (Candidate.Bits != I->getType()->getScalarSizeInBits())
        continue;
      if (Value *New = Candidate.Apply(I, S)) {
        Remarks.emit([&] {
          return OptimizationRemark(DEBUG_TYPE, Candidate.Rule, I)
                 << "in " << F.getName() << ": applied " << Candidate.Rule;
        });
        return S.protect(I, New, IsExposed);
      }
    }
    return nullptr;
  }

  /// One lane of a vector operation, as a scalar one before `Before`.
  Instruction *lane(Instruction *I, unsigned Index, Instruction *Before) {
    IRBuilder<> B(Before);
    auto Element = [&](Value *V) -> Value * {
      if (isSqrt(V) && V->hasOneUse() && !isSqrt(I))
        return lane(cast<Instruction>(V), Index, Before);
      Value *Known = findScalarElement(V, Index);
      return Known ? Known : B.CreateExtractElement(V, Index);
    };
    Value *First = Element(I->getOperand(0));
    Instruction *Lane;
    if (isSqrt(I))
      Lane = B.CreateIntrinsic(First->getType(), Intrinsic::sqrt, First);
    else
      Lane = B.Insert(BinaryOperator::CreateFDiv(First, Element(I->getOperand(1))));
    Lane->copyFastMathFlags(I);
    Lane->copyMetadata(*I, {LLVMContext::MD_fpmath, LLVMContext::MD_dbg});
    return Lane;
  }

  /// The new value of a vector operation, or null if no lane gains.
  Value *vector(Instruction *I, unsigned Count) {
    SmallVector<Value *> Lanes;
    SmallVector<WeakTrackingVH> Temporary;
    bool Gains = false;
    for (unsigned Index = 0; Index < Count; ++Index) {
      Instruction *Lane = lane(I, Index, I);
      Value *New = scalar(Lane);
      Gains |= New != nullptr;
      Lanes.push_back(New ? New : Lane);
      Temporary.push_back(Lane);
    }
    Value *Result = nullptr;
    if (Gains) {
      IRBuilder<> B(I);
      Result = PoisonValue::get(I->getType());
      for (auto [Index, Lane] : enumerate(Lanes))
        Result = B.CreateInsertElement(Result, Lane, Index);
    }
    RecursivelyDeleteTriviallyDeadInstructionsPermissive(Temporary);
    return Result;
  }

  bool rewriteAll(function_ref<bool(Instruction &)> IsWanted) {
    SmallVector<WeakVH> Work;
    // In unreachable code a value may be defined by itself.
    for (BasicBlock *Block : ReversePostOrderTraversal<Function *>(&F))
      for (Instruction &I : *Block)
        if (IsWanted(I) && I.getType()->getScalarType()->isIEEELikeFPTy() &&
            !I.getType()->getScalarType()->isBFloatTy() &&
            I.getType()->getScalarSizeInBits() <= 64 &&
            !isa<ScalableVectorType>(I.getType()))
          Work.push_back(&I);
    if (Work.empty() || mayRunInOtherMode(F))
      return false;
    Hidden.emplace(F);
    SetVector<Value *> Exposed = findExposedValues(F);
    SmallPtrSet<Value *, 8> CompetingProducts = findCompetingProducts(F);
    auto IsCompeting = [&](Value *V) { return CompetingProducts.contains(stripSign(V)); };
    const Triple &Target = F.getParent()->getTargetTriple();
    SmallPtrSet<BasicBlock *, 8> SpeculatedBlocks;
    for (BasicBlock &Block : F)
      if (Target.isNVPTX() && hasSpeculatedSum(Block))
        SpeculatedBlocks.insert(&Block);
    auto MayChangeFusion = [&](Instruction *I) {
      return any_of(I->operands(), IsCompeting) || SpeculatedBlocks.contains(I->getParent()) ||
             (Target.isAMDGCN() && (contractsIntoRsq(I) || any_of(I->operands(), contractsIntoRsq)));
    };
    bool Changed = false;
    // Users go first, since they may take in their operands.
    for (WeakVH &Handle : reverse(Work)) {
      auto *I = cast_or_null<Instruction>(Handle);
      if (!I || (isExact(I) && MayChangeFusion(I)))
        continue;
      IsExposed = Exposed.contains(I);
      auto *Vector = dyn_cast<FixedVectorType>(I->getType());
      if (Value *New = Vector ? vector(I, Vector->getNumElements()) : scalar(I)) {
        I->replaceAllUsesWith(New);
        if (isa<Instruction>(New) && !New->hasName())
          New->takeName(I);
        RecursivelyDeleteTriviallyDeadInstructions(I);
        Changed = true;
      }
    }
    return Changed;
  }

public:
  Rewriter(Function &F, OptimizationRemarkEmitter &Remarks)
      : F(F), Remarks(Remarks), Chip(chipOf(F)) {}

  bool run() {
    if (!Chip || F.hasFnAttribute(Attribute::StrictFP))
      return false;
    bool Changed = rewriteAll(
        [](Instruction &I) { return I.getOpcode() == Instruction::FDiv; });
    Changed |= rewriteAll([](Instruction &I) { return isSqrt(&I); });
    return Changed;
  }
};

struct UlpwisePass : PassInfoMixin<UlpwisePass> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &Analyses) {
    auto &Remarks = Analyses.getResult<OptimizationRemarkEmitterAnalysis>(F);
    if (!Rewriter(F, Remarks).run())
      return PreservedAnalyses::all();
    return PreservedAnalyses().preserveSet<CFGAnalyses>();
  }
};

void registerPass(PassBuilder &Builder) {
  Builder.registerPipelineParsingCallback(
      [](StringRef Name, FunctionPassManager &Passes,
         ArrayRef<PassBuilder::PipelineElement>) {
        if (Name == DEBUG_TYPE)
          Passes.addPass(UlpwisePass());
        return Name == DEBUG_TYPE;
      });
  // Last, so that the optimizer sees divisions and not their expansions.
  Builder.registerOptimizerLastEPCallback(
      [](ModulePassManager &Passes, OptimizationLevel, ThinOrFullLTOPhase) {
        Passes.addPass(createModuleToFunctionPassAdaptor(UlpwisePass()));
      });
}

} // namespace

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "UlpwisePass", LLVM_VERSION_STRING, registerPass};
}
{% if left_out %}

// Left out:
{% for rule, reason in left_out %}
//   {{ rule }}: {{ reason }}.
{% endfor %}
{% endif %}
