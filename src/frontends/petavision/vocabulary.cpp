#include "frontends/petavision/vocabulary.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <limits>
#include <sstream>

namespace gsyn::pv {
namespace {

std::vector<std::string> sorted_words(const char* text) {
  std::istringstream stream(text);
  std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
  std::ranges::sort(words);
  return words;
}

}  // namespace

const std::vector<std::string>& known_keys() {
  static const std::vector<std::string> keys = sorted_words(
      "nx ny nbatch dt stopTime randomSeed outputPath errorOnNotANumber errorOnUnusedParam checkpointWrite "
      "checkpointWriteTriggerMode checkpointWriteStepInterval checkpointWriteTimeInterval "
      "checkpointWriteClockInterval checkpointWriteClockUnit deleteOlderCheckpoints numCheckpointsKept "
      "checkpointWriteDir checkpointIndexWidth suppressNonplasticCheckpoints writeCompressedCheckpoints "
      "initializeFromCheckpointDir initializeFromCheckpointFlag defaultInitializeFromCheckpointFlag "
      "lastCheckpointDir nxScale nyScale nf phase broadcastFlag mirrorBCflag valueBC writeStep initialWriteTime "
      "sparseLayer InitVType valueV Vfilename frameNumber minV maxV numValues meanV sigmaV channelIndices "
      "channelCoefficients triggerLayerName triggerOffset triggerBehavior triggerResetLayerName errScale "
      "integrationTime timeConstantTau selfInteract adaptiveTimeScaleProbe LCAMomentumRate maskMethod maskLayerName "
      "featureIdxs VThresh AMin AMax AShift VWidth verticesV verticesA slopeNegInf slopePosInf originalLayerName "
      "ampSpikelet Vrest VthRest SigmoidAlpha SigmoidFlag InverseFlag rescaleMethod targetMin targetMax targetMean "
      "targetStd patchSize Vexc Vinh VinhB tau tauE tauI tauIB tauVth deltaVth deltaGIB noiseAmpE noiseAmpI "
      "noiseAmpIB noiseFreqE noiseFreqI noiseFreqIB method spikingFlag foregroundRate backgroundRate beginStim "
      "endStim burstFreq burstDuration refractoryPeriod absRefractoryPeriod inputPath displayPeriod batchMethod "
      "start_frame_index skip_frame_index resetToStartOnLoop useInputBCflag offsetAnchor offsetX offsetY "
      "autoResizeFlag aspectRatioAdjustment interpolationMethod normalizeLuminanceFlag normalizeStdDev inverseFlag "
      "padValue preLayerName postLayerName channelCode numAxonalArbors delay nxp nyp nfp sharedWeights "
      "pvpatchAccumulateType originalConnName scale needPostIndexLayer postIndexLayerName writeCompressedWeights "
      "weightInitType initWeightsFile weightInit connectOnlySameFeatures wMinInit wMaxInit sparseFraction minNNZ "
      "wGaussMean wGaussStdev wMin wMax strength sigma aspect rMax rMin numFlanks flankShift rotate thetaMax "
      "deltaThetaMax bowtieFlag bowtieAngle numOrientationsPre numOrientationsPost normalizeMethod "
      "normalizeGroupName minSumTolerated minL2NormTolerated minMaxTolerated normalizeFromPostPerspective "
      "normalizeArborsIndividually normalizeOnInitialize normalizeOnWeightUpdate rMinX rMinY "
      "nonnegativeConstraintFlag normalize_cutoff plasticityFlag dWMax weightUpdatePeriod initialWeightUpdateTime "
      "normalizeDw immediateWeightUpdate dWMaxDecayInterval dWMaxDecayFactor combine_dW_with_W_flag momentumMethod "
      "momentumTau "
      "weightL2Decay weightL1Decay momentumDecay initPrev_dWFile prev_dWFrameNumber targetLayer targetName "
      "textOutputFlag probeOutputFile message buffer nnzThreshold energyProbe coefficient exponent numerator "
      "denominator baseMin baseMax tauFactor growthFactor kneeThresh kneeSlope logThresh logSlope "
      "jitterChangeInterval jitterChangeIntervalUnit maxShiftX maxShiftY xFlipEnabled yFlipEnabled xFlipToggle "
      "yFlipToggle inputLayerName classList gtClassTrueValue gtClassFalseValue probability mu binMin binMax binSigma "
      "sigmaCocirc cocircSelf zeroNeg zeroDCR repFeatureNum exitOnFailure immediateExitOnFailure "
      "writeTimeScaleFieldnames ");
  return keys;
}

bool is_known_key(std::string_view key) { return std::ranges::binary_search(known_keys(), key); }

bool is_harmless_key(std::string_view key) {
  static const std::vector<std::string> keys = sorted_words(
      "receiveGpu updateGpu gpuGroupIdx numXLocal numYLocal numFLocal updateGSynFromPostPerspective "
      "progressInterval writeProgressToErr verifyWrites printParamsFilename "
      "suppressLastOutput immediateMPIAssembly writeFrameToTimestamp "
      "echoFramePathnameFlag writeTimescales writeTimeScales convertRateToSpikeCount keepKernelsSynchronized "
      "selfFlag shrinkPatches triggerFlag writeSparseValues dataType "
      "outputNamesOfLayersAndConns filenamesContainLayerNames filenamesContainConnectionNames useWindowPost "
      "preDataLocal reductionInterval numWeightFiles normalDist sigmaKurve deltaRadiusCurvature ");
  return std::ranges::binary_search(keys, key);
}

const char* unsupported_key(std::string_view key) {
  static const std::vector<std::string> keys = sorted_words(
      "jitterFlag startTime "
      "dtAdaptFlag clearGSynInterval useMask useListOfArborFiles combineWeightFiles symmetrizeWeights "
      "dtAdaptController preActivityIsNotRate shrinkPatchesThresh statsFlag weightSparsity");
  if (key == "checkpointRead" || key == "initFromLastFlag" || key == "restart")
    return "; use initializeFromCheckpointDir, or go on with a run of gsyn by --resume";
  return std::ranges::binary_search(keys, key) ? "" : nullptr;
}

const FormerKey* former_key(std::string_view key) {
  constexpr double infinity = std::numeric_limits<float>::max();
  static constexpr auto keys = std::to_array<FormerKey>({
      {"batchPeriod", "nbatch", 1},
      {"noiseOffFreq", "backgroundRate"},
      {"noiseOnFreq", "foregroundRate"},
      {"normalize_arbors_individually", "normalizeArborsIndividually", 0},
      {"normalizeTotalToPost", "normalizeFromPostPerspective", 0},
      {"numSteps", "stopTime"},
      {"nxpShrunken", "nxp"},
      {"nypShrunken", "nyp"},
      {"poissonBlankProb", "backgroundRate"},
      {"poissonEdgeProb", "foregroundRate"},
      {"pvpFrameIdx", "start_frame_index", 0},
      {"stochasticReleaseFlag", "pvpatchAccumulateType", 0},
      {"useImageBCflag", "useInputBCflag", 0},
      {"valueDescription", "message"},
      {"VMax", "AMax", infinity},
      {"VMin", "AMin", -infinity},
      {"VShift", "AShift", 0},
      {"writeSparseActivity", "sparseLayer", 0},
  });
  const auto* found = std::ranges::find(keys, key, &FormerKey::key);
  return found != keys.end() ? found : nullptr;
}

}  // namespace gsyn::pv
