import { MicVAD } from "@ricky0123/vad-web";

const PACKAGE = "/test/transformers/node_modules/@ricky0123/vad-web/";

/** Streams a sentence and then silence, in the frames that a microphone's worklet would send. */
async function listen(model, speech) {
  const [events, probabilities] = [[], []];
  const vad = await MicVAD.new({
    model,
    baseAssetPath: `${PACKAGE}dist/`,
    onnxWASMBasePath: `${PACKAGE}node_modules/onnxruntime-web/dist/`,
    startOnLoad: false,
    onFrameProcessed: ({ isSpeech }) => probabilities.push(isSpeech),
    onSpeechStart: () => events.push(`start at frame ${probabilities.length}`),
    onSpeechEnd: ({ length }) => events.push(`end after ${length} samples`),
  });
  vad.frameProcessor.resume();
  const audio = new Float32Array(speech.length + 3 * 16000);
  audio.set(speech, 8000);
  for (let end = vad.frameSamples; end <= audio.length; end += vad.frameSamples) {
    await vad.processFrame(audio.slice(end - vad.frameSamples, end));
  }
  return { events, probabilities };
}

globalThis.main = async () => {
  const response = await fetch("/.cache/models/transformers-js-whisper/speech.bin");
  const speech = new Float32Array(await response.arrayBuffer());
  return [await listen("legacy", speech), await listen("v5", speech), await listen("v6", speech)];
};
